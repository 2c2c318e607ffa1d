#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_repair
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Repair a drained node with the least disruptive step that its faults need
description:
  - The node must have been claimed and drained by M(gpufleet.cluster.node_maintenance), for the purpose C(repair).
  - It resets GPUs, reboots the node, or replaces its machine, and notes that in the GPUs' history.
    A step that an earlier run has finished is not taken again.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
options:
  name:
    description: The node.
    type: str
    required: true
  planned:
    description: The action of M(gpufleet.cluster.fleet_repair)'s plan. If another is needed now, a new bundle is taken.
    type: str
  run:
    description: Set by the action plugin, to the id and the start of this C(ansible-playbook) process.
    type: dict
"""

EXAMPLES = r"""
- name: Repair a node that this run has drained
  gpufleet.cluster.node_repair:
    name: h100-1
"""

RETURN = r"""
action:
  description: The step that was taken, or why none was.
  returned: success
  type: str
  choices: [reset, reboot, replace, test, service, confirm, skip]
test:
  description: Whether the repair continues, with M(gpufleet.cluster.node_acceptance).
  returned: success
  type: bool
msg:
  description: The fault that decided it.
  returned: always
  type: str
evicted:
  description: The pods that were evicted for this repair.
  returned: when all pods had to leave
  type: list
  elements: str
bundle:
  description: The path of the new support bundle.
  returned: when the action is not the planned one
  type: str
ticket:
  description: The text of that bundle's summary.
  returned: with RV(bundle)
  type: str
"""

from ..module_utils._capabilities.repair import converge
from ..module_utils._clients.kube.module import ControllerModule

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "name": {"type": "str", "required": True},
    "planned": {"type": "str"},
    "run": {"type": "dict"},
}

MODULE = ControllerModule(ARGUMENTS, converge.take_step)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
