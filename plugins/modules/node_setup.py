#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_setup
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Find each node's kubelet root and NVIDIA runtime
description:
  - Asks every agent at once, and keeps the answer in the node's annotation C(gpufleet/setup).
  - Nodes that differ from the rest of their pool get a label of that name, and so DaemonSets of their own.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.cluster.readings
  - gpufleet.cluster.internal
options:
  agent:
    description:
      - Whether to ask the agents. Without them,
        the usual root and the RuntimeClass for the handler C(nvidia) are assumed.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Read the nodes' set-up
  gpufleet.cluster.node_setup:
    pools: "{{ fleet_plan.pools }}"
"""

RETURN = r"""
variants:
  description: One entry for each set-up in each pool, with C(name), C(pool), C(kubelet_root) and C(runtime_class).
  returned: success
  type: list
  elements: dict
missing_handlers:
  description: NVIDIA handlers that nodes have, and that no RuntimeClass names.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.device_plugin import node_setup
from ..module_utils._clients.kube import readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    **readings.ARGUMENTS,
    "pools": {"type": "list", "elements": "dict", "required": True},
    "agent": {"type": "bool", "default": True},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    nodes = readings.Readings(Client(params), params["readings"])
    return node_setup.converge(nodes, pools_from_json(params["pools"]), params["agent"], check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
