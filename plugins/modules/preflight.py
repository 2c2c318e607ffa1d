#!/usr/bin/python
# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
version_added: 0.2.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Check that the cluster would admit the fleet's pods and labels
description:
  - Tries each workload, its pod, and a change of one node of each pool by server-side dry run. It writes nothing.
  - It fails with one message that has the cluster's reasons and the fix.
    The role C(fleet) calls it before its first write.
extends_documentation_fragment:
  - gpufleet.cluster.cluster
  - gpufleet.cluster.cluster.pools
  - gpufleet.cluster.internal
options:
  definitions:
    description:
      - Manifests, as for M(gpufleet.cluster.manifests). Their DaemonSets, Deployments and StatefulSets are tried.
    type: raw
    required: true
  prepared:
    description:
      - Whether the namespaces, their quota and their rights have been applied. Until then, a refusal that those would
        fix is ignored.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the description and the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Try only the nodes' labels
  gpufleet.cluster.preflight:
    pools: "{{ fleet_plan.pools }}"
    definitions: []
"""

RETURN = r"""
untried:
  description: The workloads on which the cluster cannot answer until their namespace is prepared.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.types import ModuleResult, Params
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.module import ControllerModule
from ..module_utils._model.kube import documents
from ..module_utils._plan.model import pools_from_json
from ..module_utils._runs import preflight

ARGUMENTS = {
    "definitions": {"type": "raw", "required": True},
    "pools": {"type": "list", "elements": "dict", "required": True},
    "prepared": {"type": "bool", "default": False},
}


def work(params: Params, check_mode: bool) -> ModuleResult:
    items = documents.prepare(params["definitions"], "gpufleet.preflight")
    return preflight.run(Client(params), items, pools_from_json(params["pools"]), params["prepared"], check_mode)


MODULE = ControllerModule(ARGUMENTS, work)


def main() -> None:
    MODULE.run()


if __name__ == "__main__":
    main()
