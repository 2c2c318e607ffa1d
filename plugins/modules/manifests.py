#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: manifests
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Apply Kubernetes objects, prune those no longer defined, and wait for the roll-outs
description:
  - Applies many objects with server-side apply. The server judges all of them in a dry run before any is written.
  - It neither takes over nor prunes an object that someone else made, even a copy with the same labels.
    It knows its own by the annotation C(gpufleet/object), or by their field manager.
  - A Namespace that exists is labelled, but is not taken over.
  - Fields that others add to an object stay. Only in the collection's own scopes are they removed.
  - A workload rolls when a ConfigMap that it uses changes in the same task.
  - A stuck roll-out fails with the cause, from the pod's state and events.
    A DaemonSet that runs on some of its nodes only warns.
  - A diff never shows a Secret's values.
extends_documentation_fragment: [gpufleet.cluster.cluster]
options:
  definitions:
    description: The objects, as maps, as YAML text with any number of documents, or as a list of either.
    type: raw
    required: true
  scope:
    description: A name for this set of objects. Those that start with C(gpufleet.) are the collection's own.
    type: str
    required: true
  prune:
    description:
      - Whether to delete the objects of this scope that are not in O(definitions).
      - A Namespace, a volume, a claim and a Secret are never pruned.
    type: bool
    default: true
  pools:
    description: Prune an object with the label C(gpufleet/pool) only if it is of one of these pools.
    type: list
    elements: str
  prune_kinds:
    description:
      - More kinds to prune, each as C(apiVersion/Kind).
      - Workloads, ConfigMaps, Services, ServiceAccounts, RBAC objects and the kinds in O(definitions)
        are always searched.
    type: list
    elements: str
    default: []
  wait:
    description:
      - Whether to wait for DaemonSets, Deployments and StatefulSets. Nodes that are not Ready are not waited for.
    type: bool
    default: true
  wait_timeout:
    description: The most seconds to wait.
    type: int
    default: 600
"""

EXAMPLES = r"""
- name: Run the model server
  gpufleet.cluster.manifests:
    scope: model-server
    definitions: "{{ lookup('ansible.builtin.template', 'server.yml.j2') }}"
"""

RETURN = r"""
applied:
  description: The objects that were made or changed.
  returned: success
  type: list
  elements: str
  sample: [DaemonSet gpufleet-system/gpu-exporter-training]
pruned:
  description: The objects that were deleted.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base import syntax
from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube import apply
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._model.kube import documents
from ..module_utils._model.names import SCOPE

ARGUMENTS = {
    "definitions": {"type": "raw", "required": True},
    "scope": {"type": "str", "required": True},
    "prune": {"type": "bool", "default": True},
    "pools": {"type": "list", "elements": "str"},
    "prune_kinds": {"type": "list", "elements": "str", "default": []},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 600},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    scope = syntax.labels({SCOPE: params["scope"] or None}, "scope")[SCOPE]
    items = documents.prepare(params["definitions"], scope)
    client = Client(params)
    surplus = []
    if params["prune"]:
        kinds = [*apply.PRUNED_KINDS, *params["prune_kinds"]]
        surplus = apply.surplus(client, items, scope, params["pools"], kinds)
    # A task that does not prune may leave out a pool's objects, which then stay in the record.
    whole = apply.Whole(scope, params["pools"] if params["prune"] else [])
    wait_seconds = params["wait_timeout"] if params["wait"] else None
    return apply.converge(client, items, surplus, wait_seconds, check_mode, whole)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
