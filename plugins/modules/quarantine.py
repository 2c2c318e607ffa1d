#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: quarantine
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Cordon GPU nodes at once, and keep them cordoned until they pass acceptance
description:
  - It cordons the nodes of C(gpufleet_only_nodes), whatever the budget, and records C(gpufleet_reason) and the time.
    Then it writes a support bundle of each.
  - Jobs stay, unless C(gpufleet_upgrade_evict) is set.
  - A second run changes nothing, and writes new bundles. Check mode writes none.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.settings
"""

EXAMPLES = r"""
- name: Take a node out
  gpufleet.cluster.quarantine:
    settings: {only_nodes: h100-1, reason: XID 119 under a training job}
"""

RETURN = r"""
nodes:
  description:
    - By node, the C(reason), the time C(since) in Unix seconds, the path of the C(bundle), its summary as C(ticket),
      the C(jobs) that still run, the pods that were C(evicted), and all that as one C(line).
  returned: once the nodes are closed, also if a bundle or an eviction fails
  type: dict
"""

from collections.abc import Mapping

from ..module_utils._base.types import Params
from ..module_utils._capabilities.repair import quarantine
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, check_mode: bool) -> Mapping[str, object]:
    return quarantine.run(Client(params), description.parse(params["settings"]), check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
