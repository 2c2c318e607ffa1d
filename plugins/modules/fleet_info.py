#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_info
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Check the fleet's description against the cluster
description:
  - Validates the C(gpufleet_*) variables, finds each pool's nodes and who runs each of its parts,
    and returns what the roles need.
  - It refuses a missing description, C(--limit),
    and a cluster that records another fleet's name or is not the one in C(gpufleet_aks).
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
"""

EXAMPLES = r"""
- name: Check the description
  gpufleet.cluster.fleet_info:
  register: fleet
"""

RETURN = r"""
pools:
  description: The pools in this run's scope, with their defaults filled in, their C(nodes) and their C(owners).
  returned: success
  type: list
  elements: dict
monitoring:
  description: C(gpufleet_monitoring) with its defaults filled in.
  returned: success
  type: dict
images:
  description: The image of each part.
  returned: success
  type: dict
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.monitoring import own_dashboards
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan import aks_cluster, plan
from ..module_utils._verify.baseline import reader as baseline

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, _check_mode: bool) -> ModuleResult:
    fleet = description.parse(params["settings"])
    fleet.require_description()
    own_dashboards.read(fleet.monitoring.dashboards, set())
    # The run ends with verify, which would find a wrong baseline only after all changes.
    baseline.read(fleet)
    client = Client(params)
    if fleet.aks:
        in_azure = aks_cluster.read(client, fleet)
        in_azure.check()
        fleet = in_azure.fleet
    return plan.make(client, fleet).to_json()


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
