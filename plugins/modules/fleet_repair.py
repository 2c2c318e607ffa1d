#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_repair
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Plan the repair of the named nodes, and sum it up
description:
  - These are the steps of the playbook repair that come before and after the work on each node.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
  - gpufleet.cluster.internal
options:
  step:
    description: What to do.
    type: str
    required: true
    choices:
      plan: Decide what each node needs, write the bundles, and quarantine the nodes that no step can help.
      arrivals: Wait for the nodes that take the place of replaced ones, and keep them closed for their test.
      report: Give each node's outcome.
  entries:
    description: What the step V(plan) returned.
    type: dict
    default: {}
  turns:
    description: By node, the result of its last step before the test.
    type: dict
    default: {}
  arrivals:
    description: What the step V(arrivals) returned.
    type: dict
    default: {}
  tests:
    description: By node, the C(outcome) and the C(msg) of its test.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: See what a node needs
  gpufleet.cluster.fleet_repair:
    step: plan
    settings: {only_nodes: h100-1}
  check_mode: true
"""

RETURN = r"""
entries:
  description: By node, the C(action), the C(msg) that says why, the path of the C(bundle), and its C(ticket).
  returned: when O(step=plan)
  type: dict
nodes:
  description: The nodes to work on. After O(step=arrivals), the new nodes to test.
  returned: unless O(step=report)
  type: list
  elements: str
lines:
  description: The entries, as one line for each node.
  returned: when O(step=plan)
  type: list
  elements: str
drain_all:
  description: The nodes that all pods must leave.
  returned: when O(step=plan)
  type: list
  elements: str
arrivals:
  description: By replaced node, the new C(node), whether it is C(closed) for its test, and a C(msg).
  returned: when O(step=arrivals)
  type: dict
summary:
  description: >-
    By node, the C(outcome), the C(action), the C(bundle) and its C(ticket), the pods that were C(evicted),
    and one C(line).
  returned: when O(step=report)
  type: dict
left:
  description: The nodes that this run has not brought into service.
  returned: when O(step=report)
  type: list
  elements: str
"""

from ..module_utils._capabilities.repair import run
from ..module_utils._clients.kube.module import ControllerModule

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "step": {"type": "str", "required": True, "choices": ["plan", "arrivals", "report"]},
    "entries": {"type": "dict", "default": {}},
    "turns": {"type": "dict", "default": {}},
    "arrivals": {"type": "dict", "default": {}},
    "tests": {"type": "dict", "default": {}},
}

MODULE = ControllerModule(ARGUMENTS, run.take)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
