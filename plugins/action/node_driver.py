# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import time
import uuid

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._common import Json, attempts
from ..module_utils._fleet import driver, values
from ..plugin_utils._node_action import NodeAction

# Long enough for a restart of containerd or sshd.
SILENCE_SECONDS = 180


class ActionModule(NodeAction):
    def arguments(self, task_vars: Json) -> Json:
        given = dict(self._task.args)
        upgrade_os, rollback = (values.boolean(given.get(name, default), name) for name, default in (("upgrade_os", False), ("rollback", True)))
        wish = driver.wish(driver.parse(given.get("settings") or {}, "settings"), upgrade_os, rollback, given.get("partition"))
        job = uuid.uuid4().hex
        timeout = values.seconds(given.get("timeout", 3600), "timeout")
        return {**given, "timeout": timeout, "request": {"id": job, "wish": wish, "change_id": str(given.get("change_id") or job)}}

    def execute(self, arguments: Json, task_vars: Json | None) -> Json:
        """The job's id makes it safe to ask again. A lost node is a failure, since Ansible runs no `rescue` for an unreachable one."""
        heard = time.monotonic()
        for _ in attempts(arguments["timeout"], 1):
            try:
                result = super().execute(arguments, task_vars)
                # A module that lost its stream, or its interpreter during an upgrade, gives no result.
                if "module_stdout" in result and not result["module_stdout"] and not result.get("module_stderr", "").strip():
                    raise AnsibleConnectionFailure(result["msg"])
            except AnsibleConnectionFailure as error:
                if time.monotonic() > heard + SILENCE_SECONDS:
                    return {"failed": True, "msg": f"The node has not answered for {SILENCE_SECONDS} s: {error}"}
                self._connection.close()
                continue
            if not result.get("running"):
                return result
            heard = time.monotonic()
        return {"failed": True, "msg": f"The work has not ended after {arguments['timeout']} s. Read journalctl -u gpufleet-driver on the node."}
