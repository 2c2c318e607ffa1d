"""The action behind every module that runs on a node: it sends the node program along."""

from __future__ import annotations

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..module_utils._common import FleetError, Json
from . import _node_zip


class NodeAction(ActionBase):
    _supports_check_mode = True

    def arguments(self, task_vars: Json) -> Json:
        return dict(self._task.args)

    def execute(self, arguments: Json, task_vars: Json | None) -> Json:
        try:
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        try:
            arguments = {**self.arguments(task_vars or {}), "program": _node_zip.build()}
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
        return self.execute(arguments, task_vars)
