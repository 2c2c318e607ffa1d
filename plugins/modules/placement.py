#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: placement
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Keep GPU nodes for GPU work, and GPU work on GPU nodes
description:
  - It makes ValidatingAdmissionPolicies from the fleet's pools and C(gpufleet_admission).
  - Before it switches to C(deny) it lists the workloads that would be refused,
    and fails unless C(gpufleet_admission_confirm) is set.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
"""

EXAMPLES = r"""
- name: See what deny would refuse
  gpufleet.cluster.placement:
    settings: {admission: {mode: warn}}
  check_mode: true
"""

RETURN = r"""
violators:
  description: Each workload or pod that breaks a rule, with the reason.
  returned: always
  type: list
  elements: str
applied:
  description: The objects that were made or changed.
  returned: success
  type: list
  elements: str
pruned:
  description: The objects that were removed.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.tenancy.placement import converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.aks_cluster import described

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, check_mode: bool) -> ModuleResult:
    fleet, client = description.parse(params["settings"]), Client(params)
    return converge.converge(client, described(client, fleet), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
