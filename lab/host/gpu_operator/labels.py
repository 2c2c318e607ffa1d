"""The node labels that start, keep off and pause the operands."""

import contextlib
from collections.abc import Iterator, Mapping

from ..aks.kube import NODES, call, pods_on
from ..layout import Node
from ..system import wait_until
from .view import View

DEPLOY = "nvidia.com/gpu.deploy."
MIG_CONFIG = "nvidia.com/mig.config"
DISCOVERY = "node-feature-discovery-worker"
OPERANDS = (
    "driver",
    "container-toolkit",
    "device-plugin",
    "gpu-feature-discovery",
    "dcgm",
    "dcgm-exporter",
    "operator-validator",
    "node-status-exporter",
)
APPS = {
    "driver": "nvidia-driver-daemonset",
    "device-plugin": "nvidia-device-plugin-daemonset",
    "dcgm-exporter": "nvidia-dcgm-exporter",
    "mig-manager": "nvidia-mig-manager",
}


def put(node: str, labels: Mapping[str, str | None]) -> None:
    if labels:
        call("PATCH", f"{NODES}/{node}", {"metadata": {"labels": labels}})


def reconcile(view: View, node: Node) -> None:
    """A label that is there keeps its value."""
    present, capable = view.labels(node.name), "t4" not in node.gpus
    # The operator knows a GPU node only by what the worker of node discovery has found there.
    if "nvidia.com/gpu.present" not in present and not view.container(DISCOVERY, node.name):
        return
    deploy = [DEPLOY + name for name in (*OPERANDS, *["mig-manager"] * capable)]
    wanted = {"nvidia.com/gpu.present": "true", "nvidia.com/mig.capable": str(capable).lower()}
    if (
        capable
        and view.enabled("migManager")
        and view.settings("migManager").get("config", {}).get("default", "all-disabled")
    ):
        wanted[MIG_CONFIG] = "all-disabled"
    if present.get(f"{DEPLOY}operands") == "false":
        put(node.name, {name: None for name in deploy if name in present})
    else:
        wanted |= dict.fromkeys(deploy, "true")
    put(node.name, {name: value for name, value in wanted.items() if name not in present})


def _swap(node: str, operands: tuple[str, ...], old: str, new: str) -> list[str]:
    present = call("GET", f"{NODES}/{node}")["metadata"]["labels"]
    swapped = [name for name in operands if present.get(DEPLOY + name) == old]
    put(node, {DEPLOY + name: new for name in swapped})
    return swapped


@contextlib.contextmanager
def paused(view: View, node: str, reason: str, *operands: str) -> Iterator[None]:
    apps = {APPS[name] for name in _swap(node, operands, "true", f"paused-for-{reason}")}

    def gone() -> bool:
        return not any(
            pod["namespace"] == view.namespace and pod.get("labels", {}).get("app") in apps
            for pod in pods_on(node).values()
        )

    try:
        wait_until(gone, f"the operands to leave {node}")
        yield
    finally:
        _swap(node, operands, f"paused-for-{reason}", "true")
