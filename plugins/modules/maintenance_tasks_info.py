#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: maintenance_tasks_info
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Parse files of tasks before a node is cordoned for them
description:
  - Fails on broken YAML, an unknown module or keyword, and a missing or broken import. It runs no task.
  - It follows an include whose target is not a variable. A missing file there, or a mistake behind C(when), is a
    warning.
  - The role C(gpufleet.cluster.maintenance) calls it.
extends_documentation_fragment:
  - gpufleet.cluster.internal
options:
  files:
    description: The paths on the controller, as for M(ansible.builtin.include_tasks). An empty one is skipped.
    type: list
    elements: str
    required: true
attributes:
  check_mode:
    description: It changes nothing.
    support: full
  diff_mode:
    description: It changes nothing.
    support: none
"""

EXAMPLES = r"""
- name: Parse the firmware update
  gpufleet.cluster.maintenance_tasks_info:
    files: [/srv/fleet/firmware.yml]
"""

RETURN = r"""
counts:
  description: By path, the number of tasks with those that the file imports.
  returned: success
  type: dict
"""

# The action plugin does the work: only it has Ansible's parser.
ARGUMENTS = {"files": {"type": "list", "elements": "str", "required": True}}
