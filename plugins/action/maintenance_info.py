# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..module_utils._base.types import ModuleResult, Params
from ..plugin_utils import _run_notes
from ..plugin_utils._controller import ControllerAction


class ActionModule(ControllerAction):
    takes_settings = True
    limits = ("nodes",)

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        self.hand_fleet_to_nodes(task_vars)
        if self._task.check_mode:
            arguments = {**arguments, **_run_notes.pod_changes()}
        return super().execute(arguments, task_vars)
