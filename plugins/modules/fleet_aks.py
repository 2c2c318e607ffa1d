#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_aks
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Keep a fleet's AKS pools as they are described
description:
  - The roles and playbooks use it.
    It does for the whole description what the C(aks_*) modules do for one resource, and it looks at the pods first.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
options:
  step:
    description:
      - V(pools) makes and changes the pools and the upgrade channel, but skips any change that would evict pods.
      - V(storage) installs Azure Container Storage for the pools that ask for it.
      - V(plan) lists the pools that need a disruptive change, and checks the quota.
        V(upgrade) makes that change to O(pool).
    type: str
    choices: [pools, storage, plan, upgrade]
    required: true
  leave_failed:
    description: Whether V(pools) leaves a failed pool that it may not touch to a later V(upgrade), instead of failing.
    type: bool
    default: false
  pool:
    description: The pool to upgrade.
    type: str
  started:
    description:
      RV(started) of the plan. C(gpufleet_upgrade_stop_after) and other runs' failures are counted from this time.
    type: float
"""

EXAMPLES = r"""
- name: See which pools have an old image
  gpufleet.cluster.fleet_aks:
    step: plan
"""

RETURN = r"""
pools:
  description: The pools that need an upgrade.
  returned: when O(step=plan)
  type: list
  elements: str
lines:
  description: What each of them needs.
  returned: when O(step=plan)
  type: list
  elements: str
started:
  description: The time of the plan.
  returned: when O(step=plan)
  type: float
upgrade:
  description:
    - The C(pool), its C(outcome), a C(line) about it, and each node's image and driver C(before) and C(after).
    - The outcome is V(done), V(skipped), V(failed),
      or V(stopped) if a node or a pool of any run has failed since O(started).
  returned: when O(step=upgrade)
  type: dict
"""

from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.aks import converge, marks, upgrade
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan import aks_cluster, survey

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "step": {"type": "str", "choices": ["pools", "storage", "plan", "upgrade"], "required": True},
    "leave_failed": {"type": "bool", "default": False},
    "pool": {"type": "str"},
    "started": {"type": "float"},
}


def work(params: Params, check_mode: bool) -> ModuleResult | upgrade.UpgradePlan | upgrade.UpgradeResult:
    fleet, client = description.parse(params["settings"]), Client(params)
    if not fleet.aks:
        raise FleetError("gpufleet_aks is missing.")
    survey.read_fleet_record(client, fleet)
    cluster = marks.guard(aks_cluster.read(client, fleet))
    if params["step"] == "pools":
        return converge.node_pools(cluster, params["leave_failed"], check_mode)
    if params["step"] == "storage":
        return converge.storage(cluster, check_mode)
    if params["step"] == "plan":
        return upgrade.plan(cluster)
    return upgrade.carry_out(cluster, params["pool"], params["started"], check_mode)


MODULE = ControllerModule(ARGUMENTS, work, required_if=[("step", "upgrade", ("pool", "started"))])


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
