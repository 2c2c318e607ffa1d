#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenants
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Give each tenant a namespace, a quota and network policies
description:
  - It applies C(gpufleet_tenants).
    A tenant that has left the list loses its quota and policies, and keeps its namespace.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
"""

EXAMPLES = r"""
- name: Apply the tenants of the description
  gpufleet.cluster.tenants:
"""

RETURN = r"""
applied:
  description: The objects that were made or changed.
  returned: success
  type: list
  elements: str
pruned:
  description: The objects that were removed.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.tenancy import converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.aks_cluster import described

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, check_mode: bool) -> ModuleResult:
    fleet, client = description.parse(params["settings"]), Client(params)
    return converge.converge(client, described(client, fleet), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
