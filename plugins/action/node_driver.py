# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import uuid

from ..module_utils._base import values
from ..module_utils._base.types import Params
from ..module_utils._description import driver
from ..plugin_utils._node_action import JobAction


class ActionModule(JobAction):
    def arguments(self, task_vars: Params) -> Params:
        given = dict(self._task.args)
        upgrade_os, rollback = (
            values.boolean(given.get(name, default), name)
            for name, default in (("upgrade_os", False), ("rollback", True))
        )
        wish = driver.wish(
            driver.parse(given.get("settings") or {}, "settings"), upgrade_os, rollback, given.get("partition")
        )
        job = uuid.uuid4().hex
        timeout = values.seconds(given.get("timeout", 3600), "timeout")
        return {
            **given,
            "timeout": timeout,
            "request": {"id": job, "work": "driver", "wish": wish, "change_id": str(given.get("change_id") or job)},
        }
