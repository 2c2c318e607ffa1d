# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: node_program
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: The program that the node agent runs
description: A zip of the collection's node code and the controller's pynvml.
"""

EXAMPLES = r"""
- name: Show its checksum
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.cluster.node_program') | hash('sha256') }}"
"""

RETURN = r"""
_raw:
  description: The zip, in base64.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._base.errors import FleetError
from ..plugin_utils import _node_zip


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        try:
            return [_node_zip.build()]
        except FleetError as error:
            raise AnsibleError(str(error)) from None
