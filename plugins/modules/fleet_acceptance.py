#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_acceptance
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Summarise the acceptance tests of this run
description:
  - It judges each GPU's speed again, against all that M(gpufleet.cluster.node_acceptance) has measured in this run.
  - In check mode no node was tested, so it writes nothing.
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
      review: Name the nodes that passed, and look slow beside those that were tested later.
      report: Write C(accept.json) and C(accept.html), and give the gate the speeds that a new node must reach.
  turns:
    description: By node, the C(outcome) and the C(msg) of its last step.
    type: dict
    required: true
  examinations:
    description: Set by the action plugin, to what the tests of those nodes found.
    type: list
    elements: dict
    default: []
  run:
    description: Set by the action plugin, to the id and the start of this C(ansible-playbook) process.
    type: dict
"""

EXAMPLES = r"""
- name: Report a run that reached one node
  gpufleet.cluster.fleet_acceptance:
    step: report
    turns: {h100-1: {outcome: skipped, msg: it is busy}}
"""

RETURN = r"""
suspects:
  description: The nodes to test again.
  returned: when O(step=review)
  type: list
  elements: str
summary:
  description: The C(status), the C(counts) of nodes by outcome, and the paths of the C(report) and the C(page).
  returned: when O(step=report), and not in check mode
  type: dict
acceptable:
  description: Whether the status is milder than C(gpufleet_verify_fail_on).
  returned: with RV(summary)
  type: bool
table:
  description: The worst findings, the slowest GPUs and the tests that did not run, in one screen.
  returned: with RV(summary)
  type: str
verdict:
  description: The status and the counts, in one line.
  returned: with RV(summary)
  type: str
"""

from collections.abc import Mapping

from ..module_utils._base.types import Params
from ..module_utils._capabilities.acceptance import summary
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "step": {"type": "str", "required": True, "choices": ["review", "report"]},
    "turns": {"type": "dict", "required": True},
    "examinations": {"type": "list", "elements": "dict", "default": []},
    "run": {"type": "dict"},
}


def work(params: Params, check_mode: bool) -> Mapping[str, object]:
    fleet = description.parse(params["settings"])
    if params["step"] == "review":
        return summary.suspects(Client(params), fleet, params)
    return {} if check_mode else summary.write(Client(params), fleet, params)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
