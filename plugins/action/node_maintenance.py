# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import time

from ..module_utils._base.polling import attempts
from ..module_utils._base.types import ModuleResult, Params
from ..plugin_utils import _heartbeat, _keepers, _run_notes
from ..plugin_utils._controller import ControllerAction

# Ansible loads an action in the playbook's own process, before it forks the task's worker.
_keepers.end_turns_at_exit()


def _predicted() -> dict[str, str]:
    """By node, how this run's turns would have ended so far."""
    path = _run_notes.path("predicted turns", None)
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: outcome for outcome, __, name in (line.partition(" ") for line in lines)}


def _note_prediction(name: str, outcome: str) -> None:
    with _run_notes.path("predicted turns", None).open("a") as file:
        file.write(f"{outcome} {name}\n")


def _await_predecessor(arguments: Params, seconds: float | str) -> bool:
    """Whether the claim of the node that comes before this one has been answered, or never will be."""
    predecessor = arguments.get("after")
    if predecessor in (None, "", *arguments["lost"]):
        return True
    turn = [arguments.get("reason"), predecessor]
    waiting_for = f"a slot for {predecessor}, which comes before {arguments.get('name')}"
    return any(_run_notes.recall("turn taken", turn) for __ in attempts(float(seconds), 0.2, waiting_for=waiting_for))


class ActionModule(ControllerAction):
    takes_settings = True

    def quiet_seconds(self) -> float:
        """A short claim says why it waits when it returns, and a hundred nodes may be waiting."""
        return _heartbeat.EVERY_SECONDS if self._task.args.get("state") == "claimed" else super().quiet_seconds()

    def _step(self, arguments: Params, task_vars: Params) -> ModuleResult:
        if not self._task.check_mode:
            return super().execute(arguments, task_vars)
        run = {**arguments["run"], "predicted": _predicted(), **_run_notes.pod_changes()}
        result = super().execute({**arguments, "run": run}, task_vars)
        outcome = "failed" if result.get("failed") else result.get("outcome")
        if (arguments.get("state"), outcome) in (("claimed", "go"), ("claimed", "failed"), ("failed", "failed")):
            _note_prediction(arguments.get("name", ""), str(outcome))
        return result

    def _claim(self, arguments: Params, task_vars: Params) -> ModuleResult:
        # A claim returns now and then, to learn which hosts have left the play. Long runs ask more seldom.
        patience = arguments.get("timeout") or max(10, int(time.time() - arguments["run"]["started"]) // 4)
        if not _await_predecessor(arguments, patience):
            return {"changed": False, "outcome": "waiting", "msg": f"it comes after {arguments['after']}"}
        result = self._step({**arguments, "timeout": patience}, task_vars)
        if result.get("outcome") == "go" and not self._task.check_mode:
            _keepers.start(arguments, self.environment())
        if result.get("outcome") != "waiting":
            _run_notes.keep("turn taken", [arguments.get("reason"), arguments.get("name")], True)
        return result

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        run = _run_notes.run()
        # Ansible skips `rescue` for a host that is unreachable, so the others report it.
        lost = sorted(set(task_vars.get("ansible_play_hosts_all", [])) - set(task_vars.get("ansible_play_hosts", [])))
        arguments = {**arguments, "run": run, "lost": [*lost, *(arguments.get("lost") or [])]}
        if arguments.get("state") == "claimed":
            return self._claim(arguments, task_vars)
        return self._step(arguments, task_vars)
