"""The action behind every controller module: it runs here, whatever the inventory says of the host, and takes the gpufleet_* variables."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader

from ..module_utils._azure import sign_in
from ..module_utils._common import FleetError, Json
from . import _aks_kubeconfig, _run_notes

PREFIX = "gpufleet_"
LIMIT_REFUSAL = "--limit would skip the tasks that run on the controller. Use -e gpufleet_only_nodes=NODE,NODE or -e gpufleet_only_pools=POOL."


def find_file(path: object, task_vars: Json) -> object:
    """In the current folder, beside the inventory, or beside the playbook."""
    if not isinstance(path, str) or not path:
        return path
    inventories = [source if os.path.isdir(source) else os.path.dirname(source) for source in task_vars.get("ansible_inventory_sources", [])]
    candidates = [os.path.abspath(os.path.join(folder, os.path.expanduser(path))) for folder in (".", *inventories, task_vars["playbook_dir"])]
    return next(filter(os.path.exists, candidates), candidates[0])


class ControllerAction(ActionBase):
    _supports_check_mode = True
    takes_settings = False
    uses_kubernetes = True

    def variable(self, name: str, task_vars: Json) -> Any:
        return self._templar.template(task_vars[name]) if name in task_vars else None

    def _settings(self, task_vars: Json) -> Json:
        if task_vars.get("ansible_limit"):
            raise AnsibleActionFail(LIMIT_REFUSAL)
        own = (name for name in task_vars if name.startswith(PREFIX))
        settings = {name.removeprefix(PREFIX): self.variable(name, task_vars) for name in own} | dict(self._task.args.get("settings") or {})
        settings["report_dir"] = os.path.abspath(os.path.expanduser(str(settings.get("report_dir") or "reports")))
        if isinstance(settings.get("pools"), list):
            settings["pools"] = [_with_config_file(pool, task_vars) for pool in settings["pools"]]
        if isinstance(watching := settings.get("monitoring"), Mapping) and (paths := watching.get("dashboards")):
            settings["monitoring"] = {**watching, "dashboards": [find_file(path, task_vars) for path in (paths if isinstance(paths, list) else [paths])]}
        if isinstance(settings.get("operator"), Mapping):
            settings["operator"] = {vendor: _with_chart_path(entry, task_vars) for vendor, entry in settings["operator"].items()}
        return settings

    def _cluster(self, task_vars: Json) -> Json:
        given = self._task.args
        if not self.uses_kubernetes:
            return {}
        try:
            patience = {"retry_for": _run_notes.retry_for(given.get("retry_for", self.variable("gpufleet_retry_for", task_vars)))}
            if given.get("host"):
                return patience
            kubeconfig = given.get("kubeconfig") or self.variable("gpufleet_kubeconfig", task_vars)
            kubeconfig = kubeconfig or _aks_kubeconfig.path(self.variable("gpufleet_aks", task_vars))
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
        cluster = {"kubeconfig": kubeconfig or None, "context": given.get("context") or self.variable("gpufleet_context", task_vars)}
        # `kubectl config use-context` in another terminal must not move a run to another cluster.
        return {**cluster, **patience, "context": cluster["context"] or _run_notes.recall("context", cluster["kubeconfig"])}

    def arguments(self, task_vars: Json) -> Json:
        return {**self._task.args, **self._cluster(task_vars), **({"settings": self._settings(task_vars)} if self.takes_settings else {})}

    def execute(self, arguments: Json, task_vars: Json) -> Json:
        local = connection_loader.get("ansible.builtin.local", self._play_context)
        local.set_options(direct={"pipelining": True})
        local._shell.set_options()
        # Users mean a relative path from the folder that they are in. The playbook's may be inside the collection.
        local.cwd = os.getcwd()
        saved = self._connection, self._task.delegate_to
        self._connection, self._task.delegate_to = local, None
        try:
            result = self._execute_module(module_args=arguments, task_vars={**task_vars, "ansible_python_interpreter": sys.executable})
        finally:
            self._connection, self._task.delegate_to = saved
        # The arguments may hold a Secret, and are too long to read.
        result.pop("invocation", None)
        if result.get("context") and not arguments.get("context"):
            _run_notes.keep("context", arguments.get("kubeconfig"), result["context"])
        if self.uses_kubernetes and not result.get("failed"):
            _run_notes.keep("answered", None, True)
        if self._task.check_mode and result.get("changed"):
            _run_notes.keep("changes predicted", None, True)
        return dict(result)

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        return self.execute(self.arguments(task_vars or {}), task_vars or {})


class AzureAction(ControllerAction):
    def arguments(self, task_vars: Json) -> Json:
        """gpufleet_aks gives what the task leaves out."""
        described = self.variable("gpufleet_aks", task_vars)
        usual = {key: value for key, value in described.items() if key in sign_in.ARGUMENTS} if isinstance(described, Mapping) else {}
        return {**usual, **super().arguments(task_vars)}


def _with_chart_path(entry: object, task_vars: Json) -> object:
    return {**entry, "chart": find_file(entry["chart"], task_vars)} if isinstance(entry, Mapping) and str(entry.get("chart")).startswith((".", "~")) else entry


def _with_config_file(pool: object, task_vars: Json) -> object:
    if isinstance(pool, Mapping) and isinstance(pool.get("mig"), Mapping) and "config_file" in pool["mig"]:
        return {**pool, "mig": {**pool["mig"], "config_file": find_file(pool["mig"]["config_file"], task_vars)}}
    return pool
