#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: show_result
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Print a result as plain lines at the end of the run
description:
  - The lines follow Ansible's recap, with any stdout callback, and also when a later task fails.
  - With a JSON callback they go to standard error.
extends_documentation_fragment:
  - gpufleet.cluster.internal
options:
  lines:
    description: The lines. An entry may hold several.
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
- name: Show the verdict
  gpufleet.cluster.show_result:
    lines:
      - "{{ verify_result.table }}"
"""

RETURN = r"""
msg:
  description: The lines, for a program that reads the tasks' results.
  returned: always
  type: list
  elements: str
has_rescue:
  description:
    - Whether a block around this task has a C(rescue) section.
    - A task that fails next should then have the verdict as its message, since the rescue may pass that on.
  returned: always
  type: bool
"""

# The action plugin does the work: a module cannot print.
ARGUMENTS = {"lines": {"type": "list", "elements": "str", "required": True}}
