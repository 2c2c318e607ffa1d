"""Running a controller module in a fork of the task's worker.

Ansible would pack the module with all that it imports, and start a Python that compiles it again: a second a task.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import logging
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ansible import constants
from ansible.module_utils.common.json import Direction, get_module_encoder

from ..module_utils._base import secrets
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.module import ControllerModule
from . import _run_notes

MODULES = __name__.replace(".plugin_utils._forked", ".modules")
# The modules import these only when they need them, so that a missing one gets a clear error.
LIBRARIES = ("kubernetes.config", "kubernetes.utils", "websocket", "prometheus_client.parser")


@dataclass(frozen=True)
class Call:
    """One run of a module. `name` may have the collection's before it."""

    name: str
    arguments: Params
    environment: Mapping[str, object]
    check_mode: bool
    diff: bool


def is_possible(environment: Mapping[str, object]) -> bool:
    # On macOS, a fork crashes in the system's libraries when it looks up a proxy or a host.
    if sys.platform != "linux":
        return False
    # Whoever debugs a module wants the packed file.
    if constants.DEFAULT_KEEP_REMOTE_FILES:  # type: ignore[attr-defined]
        return False
    # Python reads these only as it starts.
    return not any(name.startswith(("PYTHON", "LD_")) for name in environment)


def load_modules() -> None:
    """Imports what the modules need. Called in the playbook's process, that is done once for all its tasks."""
    for path in Path(__file__).parents[1].glob("modules/*.py"):
        importlib.import_module(f"{MODULES}.{path.stem}")
    for library in LIBRARIES:
        with contextlib.suppress(ImportError):
            importlib.import_module(library)


def _as_if_started_afresh(environment: Mapping[str, object], scratch: str) -> None:
    os.environ.update({name: str(value) for name, value in environment.items()})
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The libraries' messages would go into Ansible's log file.
    logging.basicConfig(handlers=[logging.NullHandler()], level=logging.WARNING, force=True)
    # The Kubernetes client writes a kubeconfig's keys to temporary files, and removes them only at a normal exit.
    tempfile.tempdir = scratch


def _answer(call: Call, arguments: Params) -> str:
    """The module's result, as JSON."""
    module: ControllerModule = importlib.import_module(f"{MODULES}.{call.name.rpartition('.')[2]}").MODULE
    encoder = get_module_encoder("legacy", Direction.MODULE_TO_CONTROLLER)
    no_log = module.secrets_in(arguments)
    try:
        result = module.call(call.name, arguments, call.check_mode, call.diff)
        return json.dumps(secrets.masked(result, no_log), cls=encoder)
    except Exception as error:
        crash = {"msg": f"The module failed: {type(error).__name__}: {error}", "exception": traceback.format_exc()}
        scrubbed = {key: secrets.scrubbed(text, arguments) for key, text in crash.items()}
        return json.dumps({"failed": True, **secrets.masked(scrubbed, no_log)})


def _be_the_child(call: Call, arguments: Params, scratch: str, pipe: int) -> NoReturn:
    """It never returns, since the frames above it are the worker's."""
    status = 1
    try:
        _as_if_started_afresh(call.environment, scratch)
        with open(pipe, "w", encoding="utf-8") as stream:
            stream.write(_answer(call, arguments))
        status = 0
    finally:
        os._exit(status)


def _await_child(pid: int, pipe: int) -> tuple[int, str]:
    """Its exit status and its answer."""
    try:
        with open(pipe, encoding="utf-8") as stream:
            answer = stream.read()
    except BaseException:
        # The task's `timeout` has passed.
        os.kill(pid, signal.SIGTERM)
        raise
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), answer


def run(call: Call) -> ModuleResult:
    # As for a packed module, this renders the templates, opens the vault's values and leaves plain data.
    encoder = get_module_encoder("legacy", Direction.CONTROLLER_TO_MODULE)
    arguments = json.loads(json.dumps(call.arguments, cls=encoder))
    with tempfile.TemporaryDirectory(dir=_run_notes.folder(), ignore_cleanup_errors=True) as scratch:
        reading, writing = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(reading)
            _be_the_child(call, arguments, scratch, writing)
        os.close(writing)
        status, answer = _await_child(pid, reading)
    if status < 0:
        return {"failed": True, "msg": f"The module was killed by signal {-status}. Check the controller's memory."}
    if status:
        return {"failed": True, "msg": "The module was interrupted."}
    result: ModuleResult = json.loads(answer)
    return result
