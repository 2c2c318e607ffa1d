# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import contextlib
import time

from ansible.errors import AnsibleActionFail, AnsibleValueOmittedError

from ..module_utils._base.errors import FleetError
from ..module_utils._base.text import utc_second
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._description import scope
from ..module_utils._runs.plan_report.document import Heading, Limits
from ..modules.plan_report import ARGUMENTS
from ..plugin_utils import _paths, _plan_journal, _screen
from ..plugin_utils._controller import ControllerAction

NOT_STARTED = "No plan: the run did not begin with its first task. Run it without --start-at-task."

# Ansible loads an action in the playbook's own process, before it forks the task's worker.
_plan_journal.finish_at_exit()


class ActionModule(ControllerAction):
    uses_kubernetes = False

    def _setting(self, key: str, task_vars: Params) -> object:
        with contextlib.suppress(AnsibleValueOmittedError):
            return self.variable(f"gpufleet_{key}", task_vars)
        return None

    def _limit(self, key: str, task_vars: Params) -> list[str]:
        """A limit that is absent or wrong is empty here. The task that reads the description refuses a wrong one."""
        given = self._setting(key, task_vars)
        with contextlib.suppress(FleetError):
            return [] if given is None else list(scope.limit(given, key))
        return []

    def _heading(self, arguments: Params, task_vars: Params) -> Heading:
        name, tags = self._setting("name", task_vars), task_vars["ansible_run_tags"]
        return Heading(
            playbook=arguments["playbook"],
            fleet=str(name) if name else None,
            time=utc_second(time.time()),
            limits=Limits(
                pools=self._limit("only_pools", task_vars),
                nodes=self._limit("only_nodes", task_vars),
                tags=[] if "all" in tags else sorted(tags),
                skip_tags=sorted(task_vars["ansible_skip_tags"]),
            ),
            maintenance_tasks=arguments["maintenance_tasks"] or None,
        )

    def _take_step(self, arguments: Params, task_vars: Params) -> ModuleResult:
        folder = _paths.resolved({"report_dir": self._setting("report_dir", task_vars)}, task_vars)["report_dir"]
        if arguments["state"] == "started":
            _plan_journal.start(self._heading(arguments, task_vars), folder)
            return {}
        if not _plan_journal.is_open():
            _plan_journal.remove_files(folder)
            _screen.show_last([NOT_STARTED])
            return {}
        summary = _plan_journal.finish(has_ended=True)
        # What set_stats returns. A task of its own would be one more for every real run to skip.
        stats = {"data": {"gpufleet_plan": summary}, "per_host": False, "aggregate": False}
        return {"report": summary["report"], "page": summary["page"], "ansible_stats": stats}

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        __, checked = self.validate_argument_spec(ARGUMENTS)
        try:
            return {"changed": False, **self._take_step(checked, task_vars)}
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
