#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: device_plugin_pods
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Replace outdated device plugin pods
description:
  - Replaces one pod, and then O(max_unavailable) at a time, each under a brief cordon. Running jobs are not touched.
  - Each node takes a slot in the maintenance budget, which all runs share. Nodes that are cordoned or not Ready also
    count against it.
  - If a new pod does not advertise its GPUs, every running roll-out stops. A failure in another roll-out stops this
    one too.
  - A node with an unhealthy GPU keeps its pod, since a new plugin would advertise that GPU again.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  max_unavailable:
    description: The most nodes of the fleet that may be out of service at a time, or a share such as V(10%).
    type: str
    default: "1"
  wait_timeout:
    description: The most seconds to wait for each new pod, and for a slot.
    type: int
    default: 600
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Bring the plugins up to date
  gpufleet.cluster.device_plugin_pods:
    pools: "{{ fleet_plan.pools }}"
"""

RETURN = r"""
replaced:
  description: The nodes whose pod was replaced.
  returned: success
  type: list
  elements: str
left:
  description: By node, why its pod stays outdated.
  returned: success
  type: dict
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.device_plugin import converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    "pools": {"type": "list", "elements": "dict", "required": True},
    "max_unavailable": {"type": "str", "default": "1"},
    "wait_timeout": {"type": "int", "default": 600},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    most = description.max_unavailable(params["max_unavailable"], "max_unavailable")
    names = {name for pool in pools_from_json(params["pools"]) for name in pool.nodes}
    return converge.converge(Client(params), names, most, params["wait_timeout"], check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
