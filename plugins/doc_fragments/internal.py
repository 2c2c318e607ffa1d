# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
notes:
  - This module is internal. It is one step of the collection's roles and playbooks, which give it its input in the
    right order. Use those instead. Released arguments and return values keep working.
"""
