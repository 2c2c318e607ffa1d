#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_driver
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Plan, prepare and report the drivers of a fleet's nodes
description:
  - It reads every node at once through the agents, refuses what cannot work, and holds the driver's packages.
  - It takes no node out of service.
    M(gpufleet.cluster.node_driver) makes the changes in RV(changes), inside the C(maintenance) role.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.cluster.readings
  - gpufleet.cluster.internal
options:
  state:
    description: The step.
    type: str
    required: true
    choices:
      converged: Install the driver on nodes that have none.
        RV(changes) has what an idle node can get with no reload of the driver.
      prepared: Resolve and download all that an upgrade needs, and the packages for going back.
      failed: Record that the version which O(node) was to get has failed there.
      reported: Read the versions again, list them beside O(before),
        and update each node's note of the version that waits.
  node:
    description: The node, where O(state=failed).
    type: str
  failure:
    description: The reason to record, where O(state=failed).
    type: str
    default: no reason was given
  before:
    description: The RV(versions) of an earlier step, where O(state=reported).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Download the new driver on every node, ahead of the maintenance window
  gpufleet.cluster.fleet_driver:
    pools: "{{ fleet_plan.pools }}"
    state: prepared
"""

RETURN = r"""
changes:
  description: By node, the C(settings), C(upgrade_os) and C(partition) for M(gpufleet.cluster.node_driver).
  returned: when converged or prepared
  type: dict
rollback:
  description: Whether the packages for a rollback are downloaded.
  returned: when converged or prepared
  type: bool
reboots:
  description: The nodes that are known to need a reboot.
  returned: when prepared
  type: list
  elements: str
versions:
  description: By node, the loaded C(driver) and the running C(kernel).
  returned: when prepared or reported
  type: dict
lines:
  description: The plan, or the table of versions.
  returned: except when failed
  type: list
  elements: str
"""

from ..module_utils._base.types import Params
from ..module_utils._capabilities.driver.converge import Drivers, Result
from ..module_utils._clients.kube import readings
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._plan.model import pools_from_json

ARGUMENTS = {
    **readings.ARGUMENTS,
    "settings": {"type": "dict", "default": {}},
    "pools": {"type": "list", "elements": "dict", "required": True},
    "state": {"type": "str", "required": True, "choices": ["converged", "prepared", "failed", "reported"]},
    "node": {"type": "str"},
    "failure": {"type": "str", "default": "no reason was given"},
    "before": {"type": "dict", "default": {}},
}


def work(params: Params, check_mode: bool) -> Result:
    client = Client(params)
    fleet = description.parse(params["settings"])
    drivers = Drivers(client, fleet, pools_from_json(params["pools"]), check_mode, params["readings"])
    if params["state"] == "failed":
        return drivers.record_failure(params["node"], params["failure"])
    if params["state"] == "reported":
        return drivers.report(params["before"])
    return drivers.converge() if params["state"] == "converged" else drivers.prepare()


MODULE = ControllerModule(ARGUMENTS, work, required_if=[("state", "failed", ["node"])])


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
