# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ansible.plugins.action import ActionBase

from ..module_utils._base.types import ModuleResult, Params
from ..modules.show_result import ARGUMENTS
from ..plugin_utils import _screen

# Ansible loads an action in the playbook's own process, before it forks the task's worker.
_screen.print_at_exit()


class ActionModule(ActionBase):
    _supports_check_mode = True
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: Params | None = None) -> ModuleResult:
        super().run(tmp, task_vars)
        __, arguments = self.validate_argument_spec(ARGUMENTS)
        lines = [line for entry in arguments["lines"] for line in entry.splitlines()]
        if lines and not self._task.no_log:
            _screen.show_last(lines)
        return {"changed": False, "msg": lines, "has_rescue": self._has_rescue()}

    def _has_rescue(self) -> bool:
        parent = self._task._parent
        while parent and not getattr(parent, "rescue", None):
            parent = parent._parent
        return bool(parent)
