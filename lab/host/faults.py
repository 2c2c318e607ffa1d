"""Ways to break a node, or to make it differ as real ones do. `heal` undoes them all."""

from collections.abc import Callable

from . import cluster
from .layout import NVML, SOURCE, LabError, Node
from .system import run

CONTAINERD_CONFIG = "etc/containerd/config.toml"
USUAL_ROOT, OTHER_ROOT = "/var/lib/kubelet", "/var/lib/k0s/kubelet"


def _on(node: Node, *command: str) -> str:
    return run(*cluster.entering(node), *command)


def _replace(node: Node, path: str, content: str) -> bool:
    if _on(node, "cat", path) == content:
        return False
    _on(node, "sh", "-c", 'printf %s "$1" > "$0"', path, content)
    return True


def _gpu_fault(*fault: str) -> Callable[[Node, int], object]:
    def apply(node: Node, gpu: int) -> None:
        if not 0 <= gpu < len(node.gpus):
            raise LabError(f"{node.name} has no GPU {gpu}.")
        run(NVML / "gpuctl", node.gpu_state, "fault", str(gpu), *fault)

    return apply


def _set_runtime(node: Node, like_aks: bool) -> None:
    config = (SOURCE / "node" / CONTAINERD_CONFIG).read_text()
    if like_aks:
        config = config.replace("runtimes.nvidia", "runtimes.nvidia-container-runtime").replace('name = "runc"', 'name = "nvidia-container-runtime"')
    if _replace(node, f"/{CONTAINERD_CONFIG}", config):
        _on(node, "systemctl", "restart", "containerd")


def _move_kubelet(node: Node, old: str, new: str) -> None:
    settings = "/etc/default/kubernetes"
    if _replace(node, settings, _on(node, "cat", settings).replace(f"ROOT={old}\n", f"ROOT={new}\n")):
        _on(node, "rm", "-f", f"{old}/pod-resources/kubelet.sock")
        cluster.reboot(node)


FAULTS: dict[str, Callable[[Node, int], object]] = {
    "gpu-lost": _gpu_fault("lost"),
    "nvml-hang": _gpu_fault("hangs"),
    "old-driver": _gpu_fault("old-driver"),
    "xid": _gpu_fault("xid", "79"),
    "ecc": _gpu_fault("ecc", "2"),
    "mig-creation": _gpu_fault("failing-creation", "2"),
    "kubelet-down": lambda node, _: _on(node, "systemctl", "stop", "kubelet"),
    "kubelet-root": lambda node, _: _move_kubelet(node, USUAL_ROOT, OTHER_ROOT),
    "aks-runtime": lambda node, _: _set_runtime(node, like_aks=True),
}


def heal(node: Node) -> None:
    if node.gpus:
        run(NVML / "gpuctl", node.gpu_state, "heal")
    _set_runtime(node, like_aks=False)
    _move_kubelet(node, OTHER_ROOT, USUAL_ROOT)
    _on(node, "systemctl", "start", "kubelet")
