"""How a module on a node runs the node program that its action plugin sent. This file runs on Python 3.9."""

from __future__ import annotations

import base64
import json
import sys
import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule

ARGUMENTS: dict[str, Any] = {"program": {"type": "str", "no_log": True}}


def ask(module: AnsibleModule, action: str, request: dict[str, Any]) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile(suffix=".zip") as program:
        program.write(base64.b64decode(module.params["program"]))
        program.flush()
        status, stdout, stderr = module.run_command(
            [sys.executable, "-I", program.name, action], data=json.dumps(request)
        )
    if status:
        module.fail_json(msg=f"The node program failed: {stderr.strip().splitlines()[-1:]}")
    answer: dict[str, Any] = json.loads(stdout)
    del answer["format"]
    return answer
