#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: maintenance_info
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Order nodes for a roll-out, and list the pods and budgets affected on each
description:
  - Nodes whose maintenance is unfinished come first, then idle nodes, then busy ones by their number of jobs.
  - Last come those that will be skipped, since they are on hold, not Ready, or in another maintenance.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
options:
  nodes:
    description:
      The nodes, by default all. Unfinished ones are added.
      Those outside C(gpufleet_only_pools) and C(gpufleet_only_nodes) are left out.
    type: list
    elements: str
  reason:
    description: The name of the work, as for M(gpufleet.cluster.node_maintenance).
    type: str
    default: maintenance
  builtin:
    description: Whether the work is the collection's own, as for M(gpufleet.cluster.node_maintenance).
    type: bool
    default: false
    version_added: 0.2.0
  purpose:
    description: Which kind of the collection's own work it is, with O(builtin).
    type: str
    choices: [upgrade, acceptance, repair]
    default: upgrade
    version_added: 0.2.0
  drain:
    description: Which pods must leave, as for M(gpufleet.cluster.node_maintenance).
    type: str
    choices: [all, gpu]
    default: all
  drain_all:
    description: The nodes that all pods must leave, whatever O(drain) says.
    type: list
    elements: str
    default: []
  ended_pods:
    description:
      Set by the action plugin in check mode, to the pods that M(gpufleet.cluster.fleet_marks) would have ended.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  started_pods:
    description: Set likewise, to the GPU pods that DaemonSets would have started for the nodes' new labels.
    type: list
    elements: dict
    default: []
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: See what a firmware update would disturb
  gpufleet.cluster.maintenance_info:
    reason: firmware
"""

RETURN = r"""
order:
  description: The nodes' names, in order.
  returned: success
  type: list
  elements: str
nodes:
  description:
    - For each node, its recorded C(phase), its C(pods) that must leave, how many of them are C(jobs),
      and their disruption C(budgets).
    - Also its GPU C(processes) outside any pod, and the C(obstacle) for which it will be skipped.
  returned: success
  type: list
  elements: dict
lines:
  description: The same, as one line for each node.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._maintenance import order
from ..module_utils._maintenance.occupants import PodChanges
from ..module_utils._model.work import Work

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "nodes": {"type": "list", "elements": "str"},
    "reason": {"type": "str", "default": "maintenance"},
    "builtin": {"type": "bool", "default": False},
    "purpose": {"type": "str", "choices": ["upgrade", "acceptance", "repair"], "default": "upgrade"},
    "drain": {"type": "str", "choices": ["all", "gpu"], "default": "all"},
    "drain_all": {"type": "list", "elements": "str", "default": []},
    "ended_pods": {"type": "list", "elements": "str", "default": []},
    "started_pods": {"type": "list", "elements": "dict", "default": []},
}


def work(params: Params, _check_mode: bool) -> ModuleResult:
    fleet = description.parse(params["settings"])
    return order.plan(
        Client(params),
        fleet,
        params["nodes"],
        Work.from_options(params),
        params["drain"],
        params["drain_all"],
        PodChanges.from_options(params),
    )


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
