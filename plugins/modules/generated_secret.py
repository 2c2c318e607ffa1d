#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: generated_secret
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Make a Secret with a random password, once
description:
  - The password is made inside the module and is never returned, so no log or diff can hold it.
  - A Secret of that name that has the field is left as it is, whoever made it.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.internal
options:
  name:
    description: The Secret's name.
    type: str
    required: true
  namespace:
    description: Its namespace.
    type: str
    required: true
  field:
    description: The key that holds the password.
    type: str
    default: password
"""

EXAMPLES = r"""
- name: Make Grafana's password
  gpufleet.cluster.generated_secret:
    name: grafana-admin
    namespace: gpufleet-monitoring
"""

RETURN = r"""
"""

import secrets

from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.client import ApiError, Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._model import predictions
from ..module_utils._model.kube import ownership
from ..module_utils._model.names import OURS

ARGUMENTS = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str", "required": True},
    "field": {"type": "str", "default": "password"},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    client = Client(params)
    name, namespace, field = params["name"], params["namespace"], params["field"]
    if present := client.get(client.path("v1", "Secret", namespace, name)):
        if not present.get("data", {}).get(field):
            raise FleetError(
                f"The Secret {namespace}/{name} has no {field}. Add it, or delete the Secret to have one made."
            )
        return {}
    if not check_mode:
        secret = {
            "metadata": {"name": name, "namespace": namespace, "labels": OURS},
            "stringData": {field: secrets.token_urlsafe(24)},
        }
        try:
            client.request("POST", client.path("v1", "Secret", namespace), ownership.stamped(secret))
        except ApiError as error:
            # Another run, or a retry of this request, made it first.
            if error.status != 409:
                raise
    return {
        "changed": True,
        "diff": {"before": "", "after": f"Secret {namespace}/{name}, with a new {field}\n"},
        "predictions": [predictions.change("add", "cluster", "Secret", f"{namespace}/{name}")],
    }


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
