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
  - It does on every node at once, through the agents, what M(gpufleet.cluster.nvme_cache) does on one. It plans all before it changes one.
  - It makes the namespaces that are missing, and removes the claims that must be made anew. The C(nvme_cache) role then applies RV(claims).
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
  description: By pool, the cache that the agent gives a new node. Empty in a run that reaches only some nodes.
  returned: success
  type: dict
"""

from ..module_utils._base.types import Json
from ..module_utils._capabilities.cache import claims, nodes
from ..module_utils._clients.kube import module, readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._description import cache, description
from ..module_utils._model.kube.objects import name_of

ARGUMENTS = {
    **readings.ARGUMENTS,
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
}


def work(params: Json, check_mode: bool) -> Json:
    client, fleet, pools = Client(params), description.parse(params["settings"]), params["pools"]
    clearing = claims.plan(client, pools, whole_pools=not fleet.scope.limits_nodes)
    plans = nodes.plan(readings.Readings(client, params["readings"]), pools)
    outcomes = plans if check_mode else nodes.change(client, plans, fleet.rollout_timeout)
    lines = nodes.lines(outcomes)
    lines += [
        *(f"make the namespace {name}" for name in clearing.new_namespaces),
        *(f"remove {item['kind']} {name_of(item)}" for item in clearing.remove),
    ]
    if not check_mode:
        claims.carry_out(client, clearing, fleet.rollout_timeout)
    # The API server would refuse a dry run over a volume that is still there.
    staying = [
        claim
        for claim in claims.wanted(pools)
        if not check_mode or claim["volume"] not in map(name_of, clearing.remove)
    ]
    return {
        "changed": bool(lines),
        "lines": lines,
        "claims": staying,
        "wishes": {
            pool["name"]: wish
            for pool in pools
            if not fleet.scope.limits_nodes and (wish := cache.wanted(pool["cache"]))
        },
        "warnings": nodes.warnings(outcomes) + clearing.warnings,
        "diff": {"before": "", "after": "".join(f"{line}\n" for line in lines)},
    }


def main() -> None:
    module.run(ARGUMENTS, work)


if __name__ == "__main__":
    main()
