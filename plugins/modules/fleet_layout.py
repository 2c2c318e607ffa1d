#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_layout
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: List the pods and quotas that a new MIG layout breaks, and update the tenants' GPU quotas
description:
  - It runs before a layout changes, so that no node offers a resource that a tenant's quota does not limit.
  - It changes only the GPU keys of the quotas that M(gpufleet.cluster.tenants) has made, and lowers none below its use.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  changing:
    description: The nodes whose layout is about to change.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Plan every node
  gpufleet.cluster.partition:
    pools: "{{ fleet_plan.pools }}"
  register: mig_plan

- name: Prepare the quotas
  gpufleet.cluster.fleet_layout:
    pools: "{{ fleet_plan.pools }}"
    changing: "{{ mig_plan.pending }}"
"""

RETURN = r"""
stranded_pods:
  description: The pods that ask for a resource that no node offers after the change.
  returned: success
  type: list
  elements: str
stale_quotas:
  description: The ResourceQuotas that grant a resource which no node has afterwards.
  returned: success
  type: list
  elements: str
applied:
  description: The quotas that were changed.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.tenancy import gpu_quotas, layout_impact
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._model import predictions
from ..module_utils._plan.aks_cluster import described
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
    "changing": {"type": "list", "elements": "str", "default": []},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    client = Client(params)
    fleet = described(client, description.parse(params["settings"]))
    operated = [pool.name for pool in pools_from_json(params["pools"]) if pool.operator]
    found = layout_impact.find(client, fleet, set(params["changing"]), operated)
    result = gpu_quotas.converge(client, fleet, check_mode)
    predicted = [*result["predictions"], *predictions.if_any("strand_pods", "new MIG layout", found["stranded_pods"])]
    return {**result, **found, "warnings": found["warnings"] + result["warnings"], "predictions": predicted}


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
