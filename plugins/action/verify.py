# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import gc

from ansible.errors import AnsibleActionFail

from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..plugin_utils import _page, _run_notes
from ..plugin_utils._controller import ControllerAction


class ActionModule(ControllerAction):
    takes_settings = True
    only_reads = True
    loads_all_modules = False

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        if self._task.check_mode and _run_notes.recall("changes predicted", None):
            verdict = (
                "No verdict: check mode predicts changes, and the fleet can be verified only after they are applied."
            )
            return {
                "changed": False,
                "summary": {"status": "skipped"},
                "table": "",
                "verdict": verdict,
                "acceptable": True,
            }
        result = super().execute(arguments, task_vars)
        if "summary" in result:
            # This worker ends with the task, and a large report is a million objects for the collector to walk.
            gc.disable()
            # A module cannot carry the page's files, so it is written here.
            try:
                result["summary"]["page"] = _page.write_beside(result["summary"]["report"])
            except FleetError as error:
                raise AnsibleActionFail(str(error)) from None
        return result
