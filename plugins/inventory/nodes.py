# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: nodes
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: A fleet's GPU nodes as hosts
description:
  - Adds each node with the label C(gpufleet/pool) as a host of that name, in the groups C(gpufleet_nodes) and
    C(gpufleet_pool_NAME). Dashes in a pool's name become underscores.
  - A new host gets the connection P(gpufleet.cluster.node#connection).
    A host that an earlier source lists keeps its own.
  - Each host has C(kubernetes_labels) and C(kubernetes_address), for O(compose), O(groups) and O(keyed_groups).
  - The file's name must end in C(nodes.yml) or C(gpufleet.yml), or the same with C(.yaml).
  - An inventory source cannot read C(group_vars). Give the kubeconfig here, in the environment, or with C(-e).
extends_documentation_fragment: [ansible.builtin.constructed]
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [gpufleet.cluster.nodes]
  kubeconfig:
    description: The path of a kubeconfig. It may be a template. C(-e gpufleet_kubeconfig) replaces it.
    type: str
  context:
    description: The kubeconfig's context. It may be a template. C(-e gpufleet_context) replaces it.
    type: str
"""

EXAMPLES = r"""
plugin: gpufleet.cluster.nodes
context: prod
keyed_groups:
  - key: kubernetes_labels['topology.kubernetes.io/zone']
    prefix: zone
"""

from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable
from ansible.utils.vars import load_extra_vars

from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import Json
from ..module_utils._base.values import Section
from ..module_utils._clients.kube.client import NODES, Client
from ..module_utils._model.kube.objects import labels_of, name_of
from ..module_utils._model.names import POOL

ENDINGS = ("nodes.yml", "nodes.yaml", "gpufleet.yml", "gpufleet.yaml")


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "gpufleet.cluster.nodes"
    inventory: Any

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.lower().endswith(ENDINGS)

    def _add(self, node: Json, cluster: dict[str, str]) -> None:
        name = name_of(node)
        addresses = node["status"].get("addresses", [])
        address = next((entry["address"] for entry in addresses if entry["type"] == "InternalIP"), None)
        variables = {"kubernetes_labels": labels_of(node), "kubernetes_address": address}
        if name not in self.inventory.hosts:
            variables |= {
                "ansible_connection": "gpufleet.cluster.node",
                "ansible_pipelining": True,
                "ansible_python_interpreter": "auto_silent",
            }
            variables |= {f"gpufleet_{key}": value for key, value in cluster.items() if value}
        self.inventory.add_host(name, "gpufleet_nodes")
        pool = labels_of(node)[POOL].replace("-", "_")
        self.inventory.add_host(name, self.inventory.add_group(f"gpufleet_pool_{pool}"))
        for key, value in variables.items():
            self.inventory.set_variable(name, key, value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, name, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, name, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, name, strict)

    def _cluster(self, loader: Any, path: str) -> dict[str, str]:
        # Ansible skips a key that it does not know, and a skipped `context` means another cluster.
        options = Section(self._read_config_data(path), path, self.option_definitions, separator=": ")
        self.set_options(direct=options.values)
        extra_vars = load_extra_vars(loader)

        def setting(key: str) -> str:
            given = extra_vars.get(f"gpufleet_{key}")
            is_given = str(given or "").strip()
            return str(self.templar.template(given if is_given else self.get_option(key)) or "").strip()

        return {key: setting(key) for key in ("kubeconfig", "context")}

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self.inventory.add_group("gpufleet_nodes")
        try:
            cluster = self._cluster(loader, path)
            for node in Client(cluster).each(NODES, POOL):
                self._add(node, cluster)
        except FleetError as error:
            raise AnsibleParserError(str(error)) from None
