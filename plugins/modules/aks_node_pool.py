#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: aks_node_pool
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Create, change or delete a GPU node pool of AKS
description:
  - An option that you omit keeps its current value. A change to a field that Azure cannot change fails, also in check
    mode.
  - It waits for the operation, and first for one that is running already.
    A C(Failed) pool fails the task, unless O(may_disrupt) allows a retry.
  - Labels, taints and tags that others have set are kept, including those that Azure adds to a Spot pool. The tag
    C(gpufleet-keys) records which ones this module set.
  - It does not look at the pods. The playbooks do, before they let Azure drain a node.
extends_documentation_fragment: [gpufleet.cluster.cluster.azure]
options:
  name:
    description: The pool's name, of up to 12 lower-case letters and digits.
    type: str
    required: true
  state:
    description: V(absent) deletes the pool. Azure drains its nodes, and honours disruption budgets.
    type: str
    choices: [present, absent]
    default: present
  vm_size:
    description: The VM size. Required for a new pool, and cannot be changed later.
    type: str
  count:
    description:
      The number of nodes. With O(max_count), only the initial size. A new pool has O(min_count), or one node.
    type: int
  min_count:
    description: The autoscaler's lower bound. With O(max_count), it defaults to 0.
    type: int
  max_count:
    description: The autoscaler's upper bound. It turns autoscaling on.
    type: int
  zones:
    description: The availability zones. Cannot be changed later.
    type: list
    elements: raw
  spot:
    description: Whether the machines are Spot ones. Cannot be changed later.
    type: bool
  spot_max_price:
    description: The highest price in US dollars, or -1 for the on-demand price. Cannot be changed later.
    type: raw
  eviction_policy:
    description: V(delete) or V(deallocate), for a Spot machine that Azure takes back. Cannot be changed later.
    type: str
  os_sku:
    description: Such as V(Ubuntu2404) or V(AzureLinux). A change reimages the nodes.
    type: str
  os_disk_type:
    description: V(managed) or V(ephemeral). Cannot be changed later.
    type: str
  os_disk_size_gb:
    description: The size of the OS disk. Cannot be changed later.
    type: int
  subnet_id:
    description: The resource id of the nodes' subnet. Cannot be changed later.
    type: str
  gpu_driver:
    description: V(install) for AKS's driver, or V(none). Cannot be changed later.
    type: str
  management_mode:
    description:
      V(managed) has AKS run the device plugin and the exporter too. Else V(unmanaged). Cannot be changed later.
    type: str
  mig_profile:
    description: V(MIG1g), V(MIG2g), V(MIG3g), V(MIG4g), V(MIG7g) or V(disabled). Cannot be changed later.
    type: str
  max_surge:
    description: The number of extra nodes during an upgrade, as a number or like V(33%).
    type: raw
  max_unavailable:
    description: The nodes that an upgrade takes out at once, instead of surging.
    type: raw
  drain_timeout:
    description: How long Azure waits for a node's pods, from V(5m) to V(24h).
    type: raw
  soak:
    description: How long Azure waits between nodes, up to V(30m).
    type: raw
  undrainable:
    description: V(schedule) fails the upgrade at a node that does not drain. V(cordon) sets the node aside.
    type: str
  labels:
    description: The nodes' labels. Those that an earlier run set, and that are not here, are removed.
    type: dict
  taints:
    description: The nodes' taints, each as C(key=value:Effect) or as a map. Removed like O(labels).
    type: list
    elements: raw
  tags:
    description: Azure's tags. Removed like O(labels).
    type: dict
  take_over:
    description: Whether to replace another owner's value of a label, taint or tag.
    type: bool
    default: false
  properties:
    description: Any other property, under the name that Azure's API gives it. A map is merged with what is there.
    type: dict
  node_image:
    description: V(latest) reimages the nodes where Azure has a newer image. It needs O(may_disrupt).
    type: str
    choices: [latest]
  may_disrupt:
    description: Whether to make a change that removes, drains or reimages nodes.
      Without it, that is left out with a warning, and listed in RV(deferred).
    type: bool
    default: false
  confirm:
    description: The pool's name again, to confirm its deletion. Required where O(state=absent).
    type: str
"""

EXAMPLES = r"""
- name: Scale A100s from zero, with seven slices each
  gpufleet.cluster.aks_node_pool:
    resource_group: ml
    cluster: prod
    auth: cli
    name: inference
    vm_size: Standard_NC24ads_A100_v4
    max_count: 8
    mig_profile: MIG1g
    taints: ["nvidia.com/gpu=present:NoSchedule"]
"""

RETURN = r"""
pool:
  description: The pool as Azure has it afterwards. In check mode, as it has it now. Null where there is none.
  returned: success
  type: dict
deferred:
  description: The changes that O(may_disrupt=false) left out.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.aks import pool_task
from ..module_utils._clients.azure.client import Arm
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import aks_pool, aks_sign_in

ARGUMENTS = {
    **aks_sign_in.ARGUMENTS,
    **{key: {"type": "str"} for key in (*aks_pool.FIELDS, "mig_profile")},
    **{key: {"type": "int"} for key in ("count", "min_count", "max_count", "os_disk_size_gb")},
    **{key: {"type": "raw"} for key in ("spot_max_price", "max_surge", "max_unavailable", "drain_timeout", "soak")},
    **{key: {"type": "dict"} for key in ("labels", "tags", "properties")},
    **{key: {"type": "list", "elements": "raw"} for key in ("zones", "taints")},
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "spot": {"type": "bool"},
    "take_over": {"type": "bool", "default": False},
    "node_image": {"type": "str", "choices": ["latest"]},
    "may_disrupt": {"type": "bool", "default": False},
    "confirm": {"type": "str"},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    desired, arm = pool_task.desired_pool(params), Arm(aks_sign_in.of_module(params))
    arm.running_cluster()
    if params["state"] == "absent":
        return pool_task.absent(arm, desired.name, params["confirm"], check_mode)
    return pool_task.present(arm, desired, bool(params["node_image"]), params["may_disrupt"], check_mode)


MODULE = ControllerModule(ARGUMENTS, work, uses_kubernetes=False)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
