"""What every controller module shares."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..._base import secrets
from ..._base.errors import FleetError
from ..._base.types import Params
from . import credentials


class Module(AnsibleModule):
    def _log_invocation(self) -> None:
        """Not to the system's log: settings and manifests can hold secrets."""


def run(
    arguments: Mapping[str, Any],
    work: Callable[[Params, bool], Mapping[str, Any]],
    uses_kubernetes: bool = True,
    **rules: Any,
) -> None:
    """Runs a module. `work` gets the parameters and whether this is check mode."""
    module = Module(
        argument_spec={**(credentials.ARGUMENTS if uses_kubernetes else {}), **arguments},
        supports_check_mode=True,
        **rules,
    )
    # A large cluster's lists are millions of small objects with no cycles, which the collector would keep walking.
    gc.set_threshold(100_000)
    try:
        with secrets.kept_out_of_errors(module.params):
            result = dict(work(module.params, module.check_mode))
    except FleetError as error:
        module.fail_json(msg=str(error), **error.returned())
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    module.exit_json(**{"changed": False, **result})
