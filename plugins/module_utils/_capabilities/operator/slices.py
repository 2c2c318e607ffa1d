"""The guard against losing MIG slices that no label names.

When the operator's MIG manager starts, it makes each node match its label.
"""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import NODES, Client
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._plan.gpu_operator import DEPLOY, MIG_CONFIG, Operator


def would_be_cleared(operator: Operator, node: Json) -> bool:
    default = operator.setting("migManager.config.default")
    layout = labels_of(node).get(MIG_CONFIG, "all-disabled" if default is None else default)
    return "mig" in operator.parts_on(node) and layout == "all-disabled"


def shows_slices(node: Json) -> bool:
    advertised = (name for name, count in node.get("status", {}).get("allocatable", {}).items() if count != "0")
    product = labels_of(node).get("nvidia.com/gpu.product", "")
    return any(name.startswith("nvidia.com/mig-") for name in advertised) or "-MIG-" in product


def refuse_to_lose(client: Client, operator: Operator) -> None:
    agents = agent.find(client)

    def has_slices(node: Json) -> bool:
        if name_of(node) not in agents or not is_ready(node):
            return shows_slices(node)
        reading = agent.ask(client, agents[name_of(node)], "gpus", {"timeout": 20})
        return any(gpu.get("mig_devices") for gpu in reading.get("gpus", []))

    nodes = [node for node in client.each(NODES) if would_be_cleared(operator, node)]
    answers = concurrently(has_slices, nodes)
    if partitioned := [name_of(node) for node, found in zip(nodes, answers, strict=True) if found]:
        raise FleetError(
            f"The GPU Operator's MIG manager would remove the MIG slices of {listed(partitioned)}, since no label "
            f"names their layout. On each node, set the label {MIG_CONFIG} to its layout, "
            f"or set {DEPLOY}mig-manager=false."
        )
