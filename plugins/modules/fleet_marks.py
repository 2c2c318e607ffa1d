#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_marks
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Apply the label changes that stop a DaemonSet's pod
description:
  - For the C(upgrade) playbook. It makes the label changes that M(gpufleet.cluster.node_pool) deferred,
    and removes a pool's labels and taints from the nodes that left it.
  - It drains no node. It stops a pod that holds a GPU only with C(gpufleet_upgrade_evict),
    and honours disruption budgets and C(gpufleet/hold).
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: See which pods the deferred labels would end
  gpufleet.cluster.fleet_marks:
    pools: "{{ fleet_plan.pools }}"
  check_mode: true
"""

RETURN = r"""
changed_nodes:
  description: The nodes that were patched.
  returned: success
  type: list
  elements: str
ended_pods:
  description: The pods that their DaemonSets delete from those nodes.
  returned: success
  type: list
  elements: str
started_pods:
  description: In check mode, the pods with a GPU that DaemonSets would start for the nodes' new labels and taints.
  returned: success
  type: list
  elements: dict
finished_nodes:
  description: The patched nodes that also have no deferred taint.
  returned: success
  type: list
  elements: str
skipped_nodes:
  description: By node, why its change still waits.
  returned: success
  type: dict
lines:
  description: For each node that waited, which pods its change stops or why it was skipped.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.pools import deferred_marks
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan import survey
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    fleet = description.parse(params["settings"])
    client = Client(params)
    survey.read_fleet_record(client, fleet)
    return deferred_marks.apply(client, fleet, pools_from_json(params["pools"]), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
