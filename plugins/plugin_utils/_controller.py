"""The action behind every controller module.

It runs here, whatever the inventory says of the host, and takes the gpufleet_* variables.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleValueOmittedError
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader
from ansible.utils.display import Display

from ..module_utils._base import secrets, values
from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._description import aks_sign_in, description, gpu_resources, scope
from ..module_utils._model import predictions
from . import (
    _aks_kubeconfig,
    _forked,
    _heartbeat,
    _ini_files,
    _inventory,
    _paths,
    _plan_journal,
    _run_notes,
    _variable_names,
)
from ._variable_names import PREFIX

LIMIT_REFUSAL = (
    "--limit would skip the tasks that run on the controller. "
    "Use -e gpufleet_only_nodes=NODE,NODE or -e gpufleet_only_pools=POOL."
)


def _is_on_localhost(task_vars: Params) -> bool:
    return task_vars.get("inventory_hostname") == "localhost"


def _warn_once(warning: str) -> None:
    if not _run_notes.recall("warned", warning):
        _run_notes.keep("warned", warning, True)
        Display().warning(warning)


class ControllerAction(ActionBase):
    _supports_check_mode = True
    takes_settings = False
    takes_readings = False
    only_reads = False
    uses_kubernetes = True
    # The arguments that narrow what the module touches.
    limits: tuple[str, ...] = ()
    # Off for an action that may be its playbook's only one: its fork then imports just what it needs.
    loads_all_modules = True

    def __init_subclass__(cls) -> None:
        """Ansible loads an action in the playbook's own process, before it forks the task's worker."""
        super().__init_subclass__()
        if cls.loads_all_modules and cls.__name__ == "ActionModule":
            _forked.load_modules()

    def variable(self, name: str, task_vars: Params) -> Any:
        value = self._templar.template(task_vars[name]) if name in task_vars else None
        return value.strip() if isinstance(value, str) else value

    def _variables(self, task_vars: Params) -> Params:
        """Our variables, without the prefix. One whose value is `omit` is absent."""
        found = {}
        for key in description.VARIABLES:
            if PREFIX + key in task_vars:
                with contextlib.suppress(AnsibleValueOmittedError):
                    found[key] = self.variable(PREFIX + key, task_vars)
        return found

    def _check_inventory(self, task_vars: Params, settings: Mapping[str, object]) -> None:
        """Checks once a play. A play on other hosts may well give each its own fleet."""
        play = self._task.get_play()._uuid
        if not _is_on_localhost(task_vars) or _run_notes.recall("inventory checked", play):
            return
        replaced = [*settings, *(key for key in ("kubeconfig", "context") if self._task.args.get(key))]
        _inventory.Inventory(self._task, task_vars).check([f"{PREFIX}{key}" for key in replaced])
        _run_notes.keep("inventory checked", play, True)

    def hand_fleet_to_nodes(self, task_vars: Params) -> None:
        """Without what only localhost's own groups say, the nodes' tasks would act on another cluster."""
        if not _is_on_localhost(task_vars):
            return
        if names := _inventory.Inventory(self._task, task_vars).of_localhost_alone():
            fleet = {PREFIX + key: value for key, value in self._variables(task_vars).items() if PREFIX + key in names}
            _run_notes.keep("fleet", None, json.loads(json.dumps(fleet, default=str)))

    def _settings(self, task_vars: Params) -> Params:
        if task_vars.get("ansible_limit"):
            raise AnsibleActionFail(LIMIT_REFUSAL)
        given = self._task.args.get("settings") or {}
        if not isinstance(given, Mapping):
            raise AnsibleActionFail("settings must be a map, such as {only_nodes: h100-1}.")
        settings = self._variables(task_vars) | dict(given)
        try:
            _ini_files.check(task_vars.get("ansible_inventory_sources", []))
            warnings = _variable_names.check(task_vars, given)
            self._check_inventory(task_vars, given)
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
        if self.only_reads:
            warnings += [
                f"{PREFIX}{key} is empty, and is ignored. A run that changes anything refuses it."
                for key in scope.blank_limits(settings)
            ]
        for warning in warnings:
            _warn_once(warning)
        return _paths.resolved(settings, task_vars)

    def _refuse_null_limits(self) -> None:
        """A module cannot tell null from an argument that was left out."""
        for name in self.limits:
            if name in self._task.args and self._task.args[name] is None:
                raise AnsibleActionFail(scope.EMPTY.format(name))

    def _cluster(self, task_vars: Params) -> Params:
        given = self._task.args
        if not self.uses_kubernetes:
            return {}
        try:
            retry_for = _run_notes.retry_for(given.get("retry_for", self.variable("gpufleet_retry_for", task_vars)))
            if given.get("host"):
                return {"retry_for": retry_for}
            kubeconfig = given.get("kubeconfig") or self.variable("gpufleet_kubeconfig", task_vars)
            if not kubeconfig:
                aks = self.variable("gpufleet_aks", task_vars)
                with secrets.kept_out_of_errors(aks):
                    kubeconfig = _aks_kubeconfig.path(aks)
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None
        kubeconfig = kubeconfig or None
        context = given.get("context") or self.variable("gpufleet_context", task_vars)
        # `kubectl config use-context` in another terminal must not move a run to another cluster.
        context = context or _run_notes.recall("context", kubeconfig)
        return {"kubeconfig": kubeconfig, "context": context, "retry_for": retry_for}

    def _gpu_resources(self, task_vars: Params) -> list[str]:
        """Every module gets them, since most ask whether a pod holds a GPU."""
        given = self._task.args
        settings = given["settings"] if isinstance(given.get("settings"), Mapping) else {}
        described = settings.get("gpu_resources", self.variable("gpufleet_gpu_resources", task_vars))
        try:
            return gpu_resources.parse(given.get("gpu_resources", described) or [], "gpufleet_gpu_resources")
        except FleetError as error:
            raise AnsibleActionFail(str(error)) from None

    def _readings(self, cluster: object) -> str | None:
        """The file of the nodes' readings. They hold within one play, and only while that has changed nothing."""
        play = self._task.get_play()._uuid
        if _run_notes.recall("readings outdated", play):
            return None
        return str(_run_notes.path("readings", [play, cluster, self._task.args.get("host")]))

    def arguments(self, task_vars: Params) -> Params:
        self._refuse_null_limits()
        cluster = self._cluster(task_vars)
        arguments = {**self._task.args, **cluster}
        if self.takes_settings:
            arguments["settings"] = self._settings(task_vars)
        if self.uses_kubernetes and (own := self._gpu_resources(task_vars)):
            arguments["gpu_resources"] = own
            if self.takes_settings:
                arguments["settings"]["gpu_resources"] = own
        if self.takes_readings:
            arguments["readings"] = self._readings([cluster.get("kubeconfig"), cluster.get("context")])
        return arguments

    def environment(self) -> dict[str, object]:
        """The variables of the task's `environment`."""
        variables: dict[str, object] = {}
        self._compute_environment_string(variables)
        return variables

    def _execute_packed(self, arguments: Params, task_vars: Params) -> ModuleResult:
        local = connection_loader.get("ansible.builtin.local", self._play_context)
        local.set_options(direct={"pipelining": True})
        local._shell.set_options()
        # Users mean a relative path from the folder that they are in. The playbook's may be inside the collection.
        # Ansible moves a connection that is called just "local" to the playbook's folder.
        local.cwd, local.transport = os.getcwd(), "ansible.builtin.local"
        saved = self._connection, self._task.delegate_to
        self._connection, self._task.delegate_to = local, None
        try:
            result = self._execute_module(
                module_args=arguments, task_vars={**task_vars, "ansible_python_interpreter": sys.executable}
            )
        finally:
            self._connection, self._task.delegate_to = saved
        # The arguments may hold a Secret, and are too long to read.
        result.pop("invocation", None)
        return dict(result)

    def execute(self, arguments: Params, task_vars: Params) -> ModuleResult:
        task, environment = self._task, self.environment()
        if _forked.is_possible(environment):
            name = task.resolved_action or task.action
            result = _forked.run(_forked.Call(name, arguments, environment, task.check_mode, task.diff))
        else:
            result = self._execute_packed(arguments, task_vars)
        self._note_for_later_tasks(arguments, result)
        if task.check_mode:
            _plan_journal.note(task.get_name(), {"changed": result.get("changed")} if task.no_log else result)
        # As variables, those of a thousand nodes would slow every later task.
        result.pop(predictions.KEY, None)
        return result

    def _note_for_later_tasks(self, arguments: Params, result: ModuleResult) -> None:
        if result.get("context") and not arguments.get("context"):
            _run_notes.keep("context", arguments.get("kubeconfig"), result["context"])
        if self.uses_kubernetes and not result.get("failed"):
            _run_notes.keep("answered", None, True)
        if result.get("failed") or (result.get("changed") and not self._task.check_mode):
            _run_notes.keep("readings outdated", self._task.get_play()._uuid, True)
        if self._task.check_mode and result.get("changed"):
            _run_notes.keep("changes predicted", None, True)

    def quiet_seconds(self) -> float:
        """How long the task may run before it says what it waits for."""
        return _heartbeat.FIRST_SECONDS

    def run(self, tmp: str | None = None, task_vars: Params | None = None) -> ModuleResult:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        if not _is_on_localhost(task_vars):
            task_vars = {**task_vars, **_run_notes.fleet()}
        with _heartbeat.beating(self._task, task_vars, self.quiet_seconds()):
            return self.execute(self.arguments(task_vars), task_vars)


class AzureAction(ControllerAction):
    def arguments(self, task_vars: Params) -> Params:
        """gpufleet_aks gives what the task leaves out."""
        described = self.variable("gpufleet_aks", task_vars)
        if not isinstance(described, Mapping):
            return super().arguments(task_vars)
        named = {values.word(key): value for key, value in described.items()}
        defaults = {key: value for key, value in named.items() if key in aks_sign_in.ARGUMENTS}
        return {**defaults, **super().arguments(task_vars)}
