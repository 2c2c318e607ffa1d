# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import uuid

from ..module_utils._base.types import Params
from ..module_utils._description import cache
from ..module_utils._model.node.cache import CacheJob
from ..plugin_utils._node_action import JobAction


class ActionModule(JobAction):
    def arguments(self, task_vars: Params) -> Params:
        given = dict(self._task.args)
        request: CacheJob = {"id": uuid.uuid4().hex, "work": "cache", "wish": cache.parse(given, "nvme_cache")}
        return {**given, "request": request}
