#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_acceptance
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Test a drained node under load, and return it to service or keep it cordoned
description:
  - The node must have been claimed and drained by M(gpufleet.cluster.node_maintenance).
  - Each GPU's results go into its history.
  - A node that fails stays cordoned. One that passes is released from its gate and its quarantine.
  - Each run tests the node again, so it always reports a change. Check mode tests nothing.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
options:
  name:
    description: The node.
    type: str
    required: true
  purpose:
    description: What the node was claimed for.
    type: str
    choices: [acceptance, repair]
    default: acceptance
  run:
    description: Set by the action plugin, to the id and the start of this C(ansible-playbook) process.
    type: dict
"""

EXAMPLES = r"""
- name: Test a node that this run has drained
  gpufleet.cluster.node_acceptance:
    name: h100-1
"""

RETURN = r"""
outcome:
  description: V(unproven) means that a test could not run.
  returned: success
  type: str
  choices: [accepted, rejected, unproven, skipped]
msg:
  description: What decided the outcome, and where that leaves the node.
  returned: always
  type: str
"""

from ..module_utils._capabilities.acceptance import converge
from ..module_utils._clients.kube.module import ControllerModule

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "name": {"type": "str", "required": True},
    "purpose": {"type": "str", "choices": ["acceptance", "repair"], "default": "acceptance"},
    "run": {"type": "dict"},
}

MODULE = ControllerModule(ARGUMENTS, converge.test_node)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
