# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ansible.utils.display import Display

from ..module_utils._base.types import ModuleResult, Params
from ..plugin_utils._controller import ControllerAction

CUT_AT_A_SPACE = (
    "Ansible has cut a value of -e at a space, so the reason may be incomplete. To complete it, run again with "
    """-e '{"gpufleet_reason": "ALL THE WORDS"}'."""
)


class ActionModule(ControllerAction):
    takes_settings = True

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        # The words that `-e key=value` leaves over. That is no cause to leave the node open.
        if task_vars.get("_raw_params") and "gpufleet_reason" in task_vars:
            Display().warning(CUT_AT_A_SPACE)
        return super().execute(arguments, task_vars)
