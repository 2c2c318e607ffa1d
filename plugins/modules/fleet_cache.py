#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_cache
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Give a fleet's nodes their caches
description:
  - It does the work of M(gpufleet.cluster.nvme_cache) on every node at once, through the node agents. It plans every
    node before it changes any.
  - It makes the namespaces that are missing, and removes the claims that must be recreated.
    The C(nvme_cache) role then applies RV(claims).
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

- name: See which disks would be formatted
  gpufleet.cluster.fleet_cache:
    pools: "{{ fleet_plan.pools }}"
  check_mode: true
"""

RETURN = r"""
lines:
  description: For each node that changes, the serial numbers of the disks that are erased and formatted.
  returned: success
  type: list
  elements: str
claims:
  description: Each claim's C(pool), C(namespace), C(name), C(volume), C(path) and node selector C(expressions).
  returned: success
  type: list
  elements: dict
wishes:
  description: By pool, the cache that the agent gives a new node. Empty in a run on only some nodes.
  returned: success
  type: dict
"""

from ..module_utils._base.types import Params
from ..module_utils._capabilities.cache import converge
from ..module_utils._clients.kube import readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    **readings.ARGUMENTS,
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
}


def work(params: Params, check_mode: bool) -> converge.Result:
    client = Client(params)
    fleet = description.parse(params["settings"])
    answers = readings.Readings(client, params["readings"])
    return converge.converge(answers, fleet, pools_from_json(params["pools"]), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
