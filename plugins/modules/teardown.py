#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: teardown
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Remove what the collection made
description:
  - Removes the fleet, or the pools in C(gpufleet_only_pools),
    and gives the nodes their earlier labels, taints and MIG layout back.
  - Deleting an AKS pool, clearing MIG and erasing a cache need the pool's name in C(gpufleet_teardown_confirm),
    and dropping Prometheus's volume needs C(prometheus) there.
    What is not named is kept, and a later run can remove it.
  - It evicts nothing, so a node with a GPU job keeps its MIG layout, its runtime's settings and its AKS pool.
  - A namespace stays if someone else made it, or put something in it.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.settings]
"""

EXAMPLES = r"""
- name: Remove one pool
  gpufleet.cluster.teardown:
    settings: {only_pools: notebooks, teardown_confirm: notebooks}
"""

RETURN = r"""
removed:
  description: What was removed or put back.
  returned: success
  type: list
  elements: str
kept:
  description: What was kept, why, and which name would remove it.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import description
from ..module_utils._runs.teardown import run

ARGUMENTS = {"settings": {"type": "dict", "default": {}}}


def work(params: Params, check_mode: bool) -> ModuleResult:
    fleet = description.parse(params["settings"])
    fleet.require_description()
    return run.run(Client(params), fleet, check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
