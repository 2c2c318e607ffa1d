#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_operator
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Drive NVIDIA's GPU Operator from a fleet's description, and install the vendors' operators
description:
  - It installs what C(gpufleet_operator) names, with the C(helm) program.
  - It gives the GPU Operator the pools' tolerations, layouts and time slicing, the counters, and the driver's version.
    The roles and playbooks use it.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  may_disrupt:
    description:
      Whether to upgrade a chart, and to make a change that restarts the driver.
      The restart is paused on every node, and the nodes are listed in RV(nodes).
    type: bool
    default: false
  node:
    description:
      Instead, let the operator's upgrade controller upgrade this node, and wait for it. The node must be in
      maintenance.
    type: str
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: See what the operator would be given
  gpufleet.cluster.fleet_operator:
    pools: "{{ fleet_plan.pools }}"
  check_mode: true
  diff: true
"""

RETURN = r"""
nodes:
  description: The nodes whose driver waits for maintenance.
  returned: without O(node)
  type: list
  elements: str
lines:
  description: What Helm did, and what each of those nodes needs.
  returned: without O(node)
  type: list
  elements: str
"""

from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.operator import driver
from ..module_utils._capabilities.operator.converge import Operators
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._model import predictions
from ..module_utils._plan import gpu_operator
from ..module_utils._plan.aks_cluster import described
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
    "may_disrupt": {"type": "bool", "default": False},
    "node": {"type": "str"},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    fleet, client = description.parse(params["settings"]), Client(params)
    if not params["node"]:
        operators = Operators(client, described(client, fleet), params["may_disrupt"], check_mode)
        return operators.converge(pools_from_json(params["pools"]))
    operator = gpu_operator.detect(client)
    if not operator:
        raise FleetError("The cluster has no GPU Operator.")
    if check_mode:
        return {
            "changed": True,
            "msg": "",
            "predictions": [predictions.on_node("GPU Operator's driver", params["node"])],
        }
    return driver.upgrade(client, operator, params["node"], fleet.rollout_timeout)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
