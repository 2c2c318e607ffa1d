#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_pool
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Label and taint the nodes of a pool
description:
  - Gives every node that matches the selector the label C(gpufleet/pool), and the pool's labels and taints.
  - It records on the node what it set. It removes only that, and leaves other owners' keys.
  - A node that no longer matches the selector gets its earlier labels and taints back.
  - A change that would stop a pod is skipped, unless O(evict) is set.
    That is a C(NoExecute) taint that the pod does not tolerate,
    or a label that its DaemonSet selects.
extends_documentation_fragment: [gpufleet.cluster.cluster]
options:
  name:
    description: The pool's name.
    type: str
    required: true
  selector:
    description: The labels that the pool's nodes have. Required where O(state=present).
    type: dict
  labels:
    description: Labels to set.
    type: dict
    default: {}
  taints:
    description: Taints to set, each as C(key=value:Effect) or as a map of C(key), C(value) and C(effect).
    type: list
    elements: raw
    default: []
  state:
    description: V(absent) removes the pool's labels and taints from its nodes.
    type: str
    choices: [present, absent]
    default: present
  take_over:
    description:
      - Whether to replace another owner's value of one of these keys.
        The earlier value comes back when the key is removed.
    type: bool
    default: false
  evict:
    description: Whether to change a label or a taint on a node where that stops pods.
    type: bool
    default: false
  other_selectors:
    description:
      - The selectors of the pools that are labelled after this one. A node that has moved to one of those keeps its
        labels and taints until then.
    type: list
    elements: dict
    default: []
    version_added: 0.2.0
  only_nodes:
    description:
      - Touch only these nodes. An empty or null limit is refused. To touch every node of the pool, leave it out.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Keep other work off rack 12
  gpufleet.cluster.node_pool:
    name: training
    selector: {rack: r12}
    labels: {team: research}
    taints: ["nvidia.com/gpu=present:NoSchedule"]
"""

RETURN = r"""
nodes:
  description: The pool's nodes.
  returned: success
  type: list
  elements: str
changed_nodes:
  description: The nodes that were patched.
  returned: success
  type: list
  elements: str
stranded_pods:
  description:
    - Running pods that do not tolerate a new taint, or select a label that changes,
      and so cannot come back to their node.
  returned: success
  type: list
  elements: str
deferred_taints:
  description: By node, the C(NoExecute) taints that were not set because they would evict.
  returned: success
  type: dict
deferred_labels:
  description: By node, the keys of the labels that stay as they are, because a DaemonSet would delete its pod.
  returned: success
  type: dict
  version_added: 0.2.0
deferred_removals:
  description: The nodes that have left the pool but keep its labels and taints, because removing them would stop a pod.
  returned: success
  type: list
  elements: str
  version_added: 0.2.0
"""

from ..module_utils._base import syntax
from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._capabilities.pools import converge
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._description import pools, scope
from ..module_utils._model.records.marks import Marks

ARGUMENTS = {
    "name": {"type": "str", "required": True},
    "selector": {"type": "dict"},
    "labels": {"type": "dict", "default": {}},
    "taints": {"type": "list", "elements": "raw", "default": []},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "take_over": {"type": "bool", "default": False},
    "evict": {"type": "bool", "default": False},
    "other_selectors": {"type": "list", "elements": "dict", "default": []},
    "only_nodes": {"type": "list", "elements": "str"},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    name = syntax.short_name(params["name"], "name")
    only_nodes = () if params["only_nodes"] is None else scope.limit(params["only_nodes"], "only_nodes")
    if params["state"] == "absent":
        return converge.release(Client(params), name, only_nodes, params["evict"], check_mode)
    if not params["selector"]:
        raise FleetError(
            "selector is missing or empty, which would take every node. Give a label that the pool's nodes have."
        )
    selector = syntax.labels(params["selector"], "selector")
    labels = syntax.labels(params["labels"], "labels")
    taints = syntax.taints(params["taints"], "taints")
    marks = Marks(name, labels, taints, params["take_over"])
    pools.check_labels(marks.labels, selector, "labels")
    others = [syntax.labels(other, "other_selectors") for other in params["other_selectors"]]
    return converge.converge(Client(params), marks, selector, only_nodes, params["evict"], check_mode, others)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
