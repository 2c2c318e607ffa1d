# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..module_utils._base.types import Params
from ..module_utils._description import mig_layout
from ..plugin_utils._node_action import NodeAction
from ..plugin_utils._paths import find_file


class ActionModule(NodeAction):
    def arguments(self, task_vars: Params) -> Params:
        given = dict(self._task.args)
        config_file = find_file(given.get("config_file"), task_vars)
        rules = mig_layout.rules(given.get("layout"), str(config_file) if config_file else None, "layout")
        return {**given, "rules": rules}
