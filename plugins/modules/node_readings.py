#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_readings
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Read each node once for the roles that follow
description:
  - It asks each agent at once what the roles C(driver), C(mig), C(nvme_cache) and C(node_setup) would ask in turn.
  - They use the answers until the play ends, or until a task of this collection changes something or fails.
    After such a task it reads nothing.
  - It only saves time. Leave it out of a play in which tasks of your own change the nodes between those roles.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.cluster.readings
  - gpufleet.cluster.internal
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Read each node once
  gpufleet.cluster.node_readings:
    pools: "{{ fleet_plan.pools }}"
"""

RETURN = r"""
nodes:
  description: The nodes that answered.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube import readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.model import pools_from_json
from ..module_utils._runs import questions

ARGUMENTS = {
    **readings.ARGUMENTS,
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
}


def work(params: Params, _check_mode: bool) -> ModuleResult:
    fleet = description.parse(params["settings"])
    if not (params["readings"] and fleet.agent):
        return {"nodes": []}
    pools = pools_from_json(params["pools"])
    asked = {name: questions.of_pool(pool, fleet.upgrade.rollback) for pool in pools for name in pool.nodes}
    return {"nodes": readings.take(Client(params), asked, params["readings"])}


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
