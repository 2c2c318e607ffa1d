#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: plan_report
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Collect what check mode predicts, and show it as one plan
description:
  - For the playbooks C(site), C(upgrade), C(maintain) and C(teardown) in check mode. It reads no cluster.
  - Between its two states, this collection's controller modules add their predictions to the plan.
  - If the run fails before O(state=finished), the plan is written and shown as the run exits, marked as incomplete.
extends_documentation_fragment:
  - gpufleet.cluster.internal
options:
  state:
    description:
      - V(started) removes the last plan from C(gpufleet_report_dir), and begins a new one.
      - V(finished) writes C(plan.json) and C(plan.html) there, and has the plan printed as the run exits.
        It also sets the statistic C(gpufleet_plan), which AWX keeps as an artifact.
    type: str
    choices: [started, finished]
    required: true
  playbook:
    description: With V(started), the name of the playbook.
    type: str
    default: playbook
  maintenance_tasks:
    description: With V(started), the user's file of tasks that runs on each node in its maintenance.
    type: str
attributes:
  check_mode:
    description: It changes nothing in the cluster, and writes its files in check mode too.
    support: full
  diff_mode:
    description: It changes nothing in the cluster.
    support: none
"""

EXAMPLES = r"""
- name: Start the plan
  gpufleet.cluster.plan_report:
    state: started
    playbook: site

- name: Show the plan
  gpufleet.cluster.plan_report:
    state: finished
"""

RETURN = r"""
report:
  description: The path of C(plan.json).
  returned: when a plan was written
  type: str
page:
  description: The path of C(plan.html).
  returned: when a plan was written
  type: str
"""

# The action plugin does the work: only it sees the run's other tasks.
ARGUMENTS = {
    "state": {"type": "str", "choices": ["started", "finished"], "required": True},
    "playbook": {"type": "str", "default": "playbook"},
    "maintenance_tasks": {"type": "str"},
}
