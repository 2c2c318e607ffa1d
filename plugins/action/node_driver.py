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
        upgrade_os = values.boolean(given.get("upgrade_os", False), "upgrade_os")
        rollback = values.boolean(given.get("rollback", True), "rollback")
        settings = driver.parse(given.get("settings") or {}, "settings")
        timeout = values.seconds(given.get("timeout", 3600), "timeout")
        job_id = uuid.uuid4().hex
        # A `DriverJob`, to which the module adds the step.
        request = {
            "id": job_id,
            "work": "driver",
            "wish": driver.desired_state(settings, upgrade_os, rollback, given.get("partition")),
            "change_id": str(given.get("change_id") or job_id),
        }
        return {**given, "timeout": timeout, "request": request}
