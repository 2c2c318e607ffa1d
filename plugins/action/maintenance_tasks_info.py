# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._base.types import ModuleResult, Params
from ..modules.maintenance_tasks_info import ARGUMENTS
from ..plugin_utils._task_files import Reader


class ActionModule(ActionBase):
    _supports_check_mode = True
    _requires_connection = False

    def _read(self, path: str) -> int:
        reader = Reader(self._task, self._templar)
        refusal = (
            f"The tasks in {path} cannot be run, so no node is cordoned for them. "
            "Correct the file, which must be a list of tasks"
        )
        try:
            count = reader.read(path)
        except RecursionError:
            raise AnsibleActionFail(f"{refusal}: it imports itself.") from None
        except AnsibleError as error:
            # Ansible adds the cause, with its file and line.
            raise AnsibleActionFail(refusal) from error
        for warning in reader.warnings:
            Display().warning(warning)
        return count

    def run(self, tmp: str | None = None, task_vars: Params | None = None) -> ModuleResult:
        super().run(tmp, task_vars)
        __, arguments = self.validate_argument_spec(ARGUMENTS)
        return {"changed": False, "counts": {path: self._read(path) for path in arguments["files"] if path}}
