"""The operator's MIG manager makes each node match its label when it starts. Slices that no label names would be lost."""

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
    return (
        "mig" in operator.parts_on(node)
        and labels_of(node).get(MIG_CONFIG, "all-disabled" if default is None else default) == "all-disabled"
    )


def shows_slices(node: Json) -> bool:
    advertised = (name for name, count in node.get("status", {}).get("allocatable", {}).items() if count != "0")
    return any(name.startswith("nvidia.com/mig-") for name in advertised) or "-MIG-" in labels_of(node).get(
        "nvidia.com/gpu.product", ""
    )


def refuse_to_lose(client: Client, operator: Operator) -> None:
    agents = agent.find(client)

    def has_slices(node: Json) -> bool:
        if name_of(node) not in agents or not is_ready(node):
            return shows_slices(node)
        return any(
            gpu.get("mig_devices")
            for gpu in agent.ask(client, agents[name_of(node)], "gpus", {"timeout": 20}).get("gpus", [])
        )

    nodes = [node for node in client.each(NODES) if would_be_cleared(operator, node)]
    if cut := [name_of(node) for node, found in zip(nodes, concurrently(has_slices, nodes), strict=True) if found]:
        raise FleetError(
            f"The GPU Operator's MIG manager would remove the slices of {listed(cut)}, which no label names. "
            f"Give each the label {MIG_CONFIG} of its layout, or {DEPLOY}mig-manager=false."
        )
