"""What every controller module shares."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.errors import UnsupportedError

from ..._base import secrets
from ..._base.errors import FleetError
from ..._base.types import ModuleResult, Params
from ..._model import predictions
from . import credentials


class _Unlogged(AnsibleModule):
    def _log_invocation(self) -> None:
        """Not to the system's log: settings and manifests can hold secrets."""


@dataclass(frozen=True)
class ControllerModule:
    """A module that runs on the controller. `work` gets the parameters and whether this is check mode."""

    arguments: Mapping[str, Any]
    work: Callable[[Params, bool], Mapping[str, Any]]
    uses_kubernetes: bool = True
    required_if: Sequence[Sequence[object]] = ()

    @property
    def argument_spec(self) -> dict[str, Any]:
        return {**(credentials.ARGUMENTS if self.uses_kubernetes else {}), **self.arguments}

    def secrets_in(self, arguments: Params) -> list[str]:
        """The values of the `no_log` arguments."""
        names = [name for name, option in self.argument_spec.items() if option.get("no_log")]
        return [str(arguments[name]) for name in names if arguments.get(name)]

    def _result(self, params: Params, check_mode: bool, diff: bool) -> ModuleResult:
        # A large cluster's lists are millions of small objects with no cycles, which the collector would keep walking.
        gc.set_threshold(3_000_000)
        try:
            with secrets.kept_out_of_errors(params):
                result = dict(self.work(params, check_mode))
        except FleetError as error:
            return {"failed": True, "msg": str(error), **error.returned()}
        if not diff:
            result.pop("diff", None)
        if not check_mode:
            result.pop(predictions.KEY, None)
        return {"changed": False, **result}

    def call(self, name: str, arguments: Params, check_mode: bool, diff: bool) -> ModuleResult:
        """Checks the arguments and does the work, in a process that has the collection loaded already."""
        checked = ArgumentSpecValidator(self.argument_spec, required_if=self.required_if).validate(arguments)
        if not checked.error_messages:
            return self._result(checked.validated_parameters, check_mode, diff)
        if isinstance(checked.errors[0], UnsupportedError):
            return {"failed": True, "msg": f"Unsupported parameters for ({name}) module: {checked.errors.msg}"}
        return {"failed": True, "msg": checked.errors.msg}

    def run(self) -> None:
        """The same, as a module that Ansible has packed."""
        module = _Unlogged(argument_spec=self.argument_spec, supports_check_mode=True, required_if=self.required_if)
        result = self._result(module.params, module.check_mode, module._diff)
        if result.get("failed"):
            module.fail_json(**result)
        for warning in result.pop("warnings", []):
            module.warn(warning)
        module.exit_json(**result)
