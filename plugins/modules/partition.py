#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: partition
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Plan or change the MIG layout and the sharing of a fleet's nodes
description:
  - Without O(node), it plans every node at once through the agents. It refuses an impossible layout,
    and returns the nodes that need maintenance.
  - With O(node), it changes that node, which must be in maintenance, and records on it what was applied.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.cluster.readings
  - gpufleet.cluster.internal
options:
  node:
    description: The node to change.
    type: str
  may_reboot:
    description:
      - Whether a MIG mode that needs a reboot is left pending, for the caller to reboot.
        Otherwise the change is undone.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Plan every node
  gpufleet.cluster.partition:
    pools: "{{ fleet_plan.pools }}"
"""

RETURN = r"""
pending:
  description: The nodes that need maintenance, or whose maintenance is unfinished.
  returned: without O(node)
  type: list
  elements: str
reboot_required:
  description: Whether the MIG mode takes effect only after a reboot.
  returned: with O(node)
  type: bool
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube import readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._plan.model import pools_from_json
from ..module_utils._runs import partition

ARGUMENTS = {
    **readings.ARGUMENTS,
    "pools": {"type": "list", "elements": "dict", "required": True},
    "node": {"type": "str"},
    "may_reboot": {"type": "bool", "default": False},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    client = Client(params)
    pools = pools_from_json(params["pools"])
    if params["node"]:
        return partition.change(client, pools, params["node"], params["may_reboot"], check_mode)
    return partition.survey(readings.Readings(client, params["readings"]), pools, check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
