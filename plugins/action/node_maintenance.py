# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from ..module_utils._common import Json, attempts
from ..module_utils._kube import credentials
from ..module_utils._maintenance import heartbeat
from ..plugin_utils import _run_notes
from ..plugin_utils._controller import ControllerAction

COLLECTIONS = Path(__file__).parents[5]
BEAT = f"import json, sys; from {heartbeat.__name__} import beat; sys.path.pop(0); beat(**json.load(sys.stdin))"


class ActionModule(ControllerAction):
    takes_settings = True

    def _start_heartbeat(self, arguments: Json) -> None:
        environment: Json = {}
        self._compute_environment_string(environment)
        request = {
            "credentials": {name: arguments.get(name) for name in credentials.ARGUMENTS},
            "node": arguments["name"],
            "run": arguments["run"],
            "playbook_pid": os.getppid(),
        }
        process = subprocess.Popen(
            [sys.executable, "-c", f"import sys; sys.path.insert(0, sys.argv[1]); {BEAT}", str(COLLECTIONS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            text=True,
        )
        if process.stdin:
            with process.stdin:
                json.dump(request, process.stdin)

    def _claim(self, arguments: Json, task_vars: Json) -> Json:
        # A claim returns now and then, to learn which hosts have left the play. Long runs ask more seldom.
        patience = arguments.get("timeout") or max(10, int(time.time() - arguments["run"]["started"]) // 4)
        turn = [arguments.get("reason"), arguments.get("after")]
        if arguments.get("after") not in (None, "", *arguments["lost"]) and not any(
            _run_notes.recall("turn taken", turn) for __ in attempts(float(patience), 0.2)
        ):
            return {"changed": False, "outcome": "waiting", "msg": f"it comes after {arguments['after']}"}
        result = super().execute({**arguments, "timeout": patience}, task_vars)
        if result.get("outcome") == "go" and not self._task.check_mode:
            self._start_heartbeat(arguments)
        if result.get("outcome") != "waiting":
            _run_notes.keep("turn taken", [arguments.get("reason"), arguments.get("name")], True)
        return result

    def execute(self, arguments: Json, task_vars: Json) -> Json:
        run = _run_notes.keep("run", None, {"id": uuid.uuid4().hex[:12], "started": time.time()})
        # Ansible skips `rescue` for a host that is unreachable, so the others report it.
        lost = sorted(set(task_vars.get("ansible_play_hosts_all", [])) - set(task_vars.get("ansible_play_hosts", [])))
        arguments = {**arguments, "run": run, "lost": [*lost, *(arguments.get("lost") or [])]}
        return self._claim(arguments, task_vars) if arguments.get("state") == "claimed" else super().execute(arguments, task_vars)
