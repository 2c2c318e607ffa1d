"""The action behind every module that runs on a node: it sends the node program along."""

from __future__ import annotations

import time

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._base.errors import FleetError
from ..module_utils._base.polling import attempts
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube import node_job
from . import _heartbeat, _node_zip

# Long enough for a restart of containerd or sshd.
SILENCE_SECONDS = 180


class NodeAction(ActionBase):
    _supports_check_mode = True

    def arguments(self, task_vars: Params) -> Params:
        return dict(self._task.args)

    def execute(self, arguments: Params, task_vars: Params | None) -> ModuleResult:
        try:
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def run(self, tmp: str | None = None, task_vars: Params | None = None) -> ModuleResult:
        super().run(tmp, task_vars)
        try:
            arguments = {**self.arguments(task_vars or {}), "program": _node_zip.build()}
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
        with _heartbeat.beating(self._task, task_vars, _heartbeat.FIRST_SECONDS):
            return self.execute(arguments, task_vars)


def _has_no_output(result: ModuleResult) -> bool:
    """Whether the module lost its stream, or its interpreter during an upgrade."""
    return "module_stdout" in result and not result["module_stdout"] and not result.get("module_stderr", "").strip()


class JobAction(NodeAction):
    """The action of a module whose work runs as a unit on the node, and answers `running` until it has ended."""

    def execute(self, arguments: Params, task_vars: Params | None) -> ModuleResult:
        """Asks until the job has ended, which its id makes safe.

        A lost node is a failure, since Ansible runs no `rescue` for an unreachable one.
        """
        last_heard = time.monotonic()
        seconds = arguments.get("timeout", node_job.SECONDS)
        for __ in attempts(seconds, 1, waiting_for=_heartbeat.title(self._task, task_vars)):
            try:
                result = super().execute(arguments, task_vars)
                if _has_no_output(result):
                    raise AnsibleConnectionFailure(result["msg"])
            except AnsibleConnectionFailure as error:
                if time.monotonic() > last_heard + SILENCE_SECONDS:
                    return {"failed": True, "msg": f"The node has not answered for {SILENCE_SECONDS} s: {error}"}
                self._connection.close()
                continue
            if not result.get("running"):
                return result
            last_heard = time.monotonic()
        return {
            "failed": True,
            "msg": f"The work has not ended after {seconds} s. Read journalctl -u 'gpufleet-*' on the node.",
        }
