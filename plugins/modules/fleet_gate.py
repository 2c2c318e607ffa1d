#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_gate
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Set up the self-test of new nodes, and apply its waivers
description:
  - It is for the pools with C(acceptance.gate), and for the nodes with the taint C(gpufleet/unproven).
  - A node that is held back does not fail the task. M(gpufleet.cluster.verify) says why the node is held.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  state:
    description:
      - V(configured) stores each pool's expectations, and the speeds of its accepted GPUs, for new nodes to test
        against.
      - V(tested) waits for running self-tests, and admits a node if all its findings have waivers.
    type: str
    required: true
    choices: [configured, tested]
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Let in the nodes that have a waiver
  gpufleet.cluster.fleet_gate:
    pools: "{{ fleet_plan.pools }}"
    state: tested
"""

RETURN = r"""
applied:
  description: The objects that were made or changed.
  returned: when O(state=configured)
  type: list
  elements: str
pruned:
  description: The objects that were removed.
  returned: when O(state=configured)
  type: list
  elements: str
waived:
  description: The nodes that were admitted by a waiver.
  returned: when O(state=tested)
  type: list
  elements: str
held:
  description: The nodes whose device plugin still waits.
  returned: when O(state=tested)
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.acceptance import gate_converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.aks_cluster import described
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
    "state": {"type": "str", "required": True, "choices": ["configured", "tested"]},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    client, pools = Client(params), pools_from_json(params["pools"])
    fleet = description.parse(params["settings"])
    if any(pool.gate for pool in pools):
        # Azure may have to say what a pool expects.
        fleet = described(client, fleet)
    step = gate_converge.configure if params["state"] == "configured" else gate_converge.admit
    return step(client, fleet, pools, check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
