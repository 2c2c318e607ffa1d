#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_power
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Give each GPU its pool's power limit
description:
  - Asks every node of the pools that have C(power_limit_watts), and refuses a limit that one of their GPUs cannot take.
  - It then sets the limit, turns persistence mode on, and records both on the node. Jobs keep running.
  - A node that is down, fails or has the annotation C(gpufleet/hold) gives a warning.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Set the power limits
  gpufleet.cluster.fleet_power:
    pools: "{{ fleet_plan.pools }}"
"""

RETURN = r"""
nodes:
  description: The nodes that were changed, or would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.power import converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {"pools": {"type": "list", "elements": "dict", "required": True}}


def work(params: Params, check_mode: bool) -> ModuleResult:
    return converge.converge(Client(params), pools_from_json(params["pools"]), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
