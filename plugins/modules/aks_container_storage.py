#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: aks_container_storage
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Install Azure Container Storage for the local NVMe disks of some pools
description:
  - It installs version 2 of the extension where there is none,
    and makes a StorageClass that limits the driver to O(pools).
  - It refuses a pool that has the collection's local cache.
extends_documentation_fragment: [gpufleet.cluster.cluster, gpufleet.cluster.cluster.azure]
options:
  pools:
    description: The pools' names in AKS. Required where O(state=present).
    type: list
    elements: str
  storage_class:
    description: The name of the StorageClass.
    type: str
    default: gpu-cache
  state:
    description: V(absent) removes the collection's StorageClasses, and the extension if this module installed it.
      It refuses while the extension has volumes.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Offer the training pool's disks as volumes
  gpufleet.cluster.aks_container_storage:
    resource_group: ml
    cluster: prod
    auth: cli
    pools: [training]
"""

RETURN = r"""
removed:
  description: What was removed.
  returned: when O(state=absent)
  type: list
  elements: str
"""

from ..module_utils._base import syntax
from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.azure import container_storage
from ..module_utils._clients.azure.client import Arm
from ..module_utils._clients.kube.client import NODES, Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import aks_pool, aks_sign_in
from ..module_utils._model.azure import identity

ARGUMENTS = {
    **aks_sign_in.ARGUMENTS,
    "pools": {"type": "list", "elements": "str"},
    "storage_class": {"type": "str", "default": container_storage.CLASS},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    names = [aks_pool.name(name, "pools") for name in params["pools"] or []]
    if params["state"] == "present" and not names:
        raise FleetError("pools is missing or empty. Name the pools whose disks Azure Container Storage may take.")
    arm, client = Arm(aks_sign_in.of_module(params)), Client(params)
    identity.require_same(arm.running_cluster(), arm.sign_in.subscription_id, list(client.each(NODES)), client.host)
    if params["state"] == "present":
        class_name = syntax.short_name(params["storage_class"], "storage_class")
        return container_storage.install(arm, client, names, class_name, check_mode)
    removed = container_storage.remove(arm, client, check_mode)
    return {
        "changed": bool(removed),
        "removed": removed,
        "diff": {"before": "".join(f"{line}\n" for line in removed), "after": ""},
    }


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
