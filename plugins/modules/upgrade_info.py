#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: upgrade_info
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Give each node its steps in an upgrade
description:
  - For the C(upgrade) playbook. It combines what the other modules left for maintenance, and reads no cluster.
extends_documentation_fragment:
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  deferred_taints:
    description: For each pool, the C(deferred_taints) of M(gpufleet.cluster.node_pool).
    type: list
    elements: dict
    default: []
  marked:
    description: The C(finished_nodes) of M(gpufleet.cluster.fleet_marks), whose taints no longer wait.
    type: list
    elements: str
    default: []
  drivers:
    description: The nodes in the C(changes) of M(gpufleet.cluster.fleet_driver).
    type: list
    elements: str
    default: []
  reboots:
    description: The C(reboots) of M(gpufleet.cluster.fleet_driver).
    type: list
    elements: str
    default: []
  operator_drivers:
    description: The C(nodes) of M(gpufleet.cluster.fleet_operator).
    type: list
    elements: str
    default: []
  layouts:
    description: The C(pending) nodes of M(gpufleet.cluster.partition).
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: See the steps of a new MIG layout on one node
  gpufleet.cluster.upgrade_info:
    pools: "{{ fleet_plan.pools }}"
    layouts: [a100-1]
"""

RETURN = r"""
nodes:
  description: The nodes that need maintenance.
  returned: success
  type: list
  elements: str
drain_all:
  description: The nodes that all pods must leave.
  returned: success
  type: list
  elements: str
steps:
  description:
    - By node, which pods to C(drain), and the pool whose C(taints) it gets, if any.
    - Also whether it has the steps C(driver), C(operator), C(layout), C(probe) and C(undo).
  returned: success
  type: dict
default_steps:
  description: The steps of any other node, whose earlier maintenance has only to be finished.
  returned: success
  type: dict
"""

from ..module_utils._base.types import Params
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._plan.model import pools_from_json
from ..module_utils._runs import upgrade

ARGUMENTS = {
    "pools": {"type": "list", "elements": "dict", "required": True},
    "deferred_taints": {"type": "list", "elements": "dict", "default": []},
    "marked": {"type": "list", "elements": "str", "default": []},
    "drivers": {"type": "list", "elements": "str", "default": []},
    "reboots": {"type": "list", "elements": "str", "default": []},
    "operator_drivers": {"type": "list", "elements": "str", "default": []},
    "layouts": {"type": "list", "elements": "str", "default": []},
}


def work(params: Params, _check_mode: bool) -> upgrade.UpgradePlan:
    pending = upgrade.Pending(
        taints={name for by_node in params["deferred_taints"] for name in by_node} - set(params["marked"]),
        driver=set(params["drivers"]),
        reboot=set(params["reboots"]),
        operator=set(params["operator_drivers"]),
        layout=set(params["layouts"]),
    )
    return upgrade.plan(pools_from_json(params["pools"]), pending)


MODULE = ControllerModule(ARGUMENTS, work, uses_kubernetes=False)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
