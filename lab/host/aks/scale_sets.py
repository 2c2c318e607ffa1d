"""Makes, drains and removes the nodes of pools."""

import contextlib
import itertools
import shutil
import threading
import time
from dataclasses import dataclass

from ...azure.operations import Failure, Operation
from ...azure.state import Datacenter, Machine, Pool
from ...azure.web import Json
from .. import power
from ..cluster import takes_pods
from ..layout import KUBECONFIG, LabError, Node
from ..system import wait_until
from . import kube, safeguards
from .kube import NODES
from .machine import PREFIX, describe, labels_of, make_disk, taints_of

PAUSE = 0.2
DRIVER = "localdisk.csi.acstor.io"
STORAGE: dict[str, Json] = {
    "csidrivers": {"metadata": {"name": DRIVER}, "spec": {"attachRequired": False, "podInfoOnMount": True}},
    "storageclasses": {
        "metadata": {"name": "local-csi"},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": True,
    },
}


@dataclass
class Running:
    """`labels` and `taints` are those that the node has from its pool."""

    node: Node
    supply: threading.Thread
    pool: str
    labels: dict[str, str]
    taints: list[Json]


def _ready() -> set[str]:
    # The first node starts beside the API server.
    with contextlib.suppress(OSError, LabError):
        return {node["metadata"]["name"] for node in kube.call("GET", NODES)["items"] if takes_pods(node)}
    return set()


def _evictable(node: str) -> dict[str, Json]:
    return {
        path: pod
        for path, pod in kube.pods_on(node).items()
        if not any(owner["kind"] in ("DaemonSet", "Node") for owner in pod.get("ownerReferences", []))
    }


def _evict(path: str, pod: Json) -> bool:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod["name"], "namespace": pod["namespace"]},
    }
    return "deletionTimestamp" in pod or bool(kube.call("POST", f"{path}/eviction", eviction, tolerate=(404, 429, 500)))


def _relabel(running: Running, labels: dict[str, str], taints: list[Json]) -> bool:
    """False if someone else changed the node meanwhile."""
    path = f"{NODES}/{running.node.name}"
    node = kube.call("GET", path)
    owned = {(taint["key"], taint["effect"]) for taint in (*running.taints, *taints)}
    others = [taint for taint in node["spec"].get("taints", []) if (taint["key"], taint["effect"]) not in owned]
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],
        "labels": {**dict.fromkeys(running.labels), **labels},
    }
    return bool(
        kube.call("PATCH", path, {"metadata": metadata, "spec": {"taints": [*others, *taints]}}, tolerate=(409,))
    )


class ScaleSets(Datacenter):
    def __init__(self, subscription: str) -> None:
        self.subscription = subscription
        self.running: dict[str, Running] = {}
        self.lock = threading.Lock()

    def start(self, pool: Pool, machines: list[Machine]) -> None:
        for machine in machines:
            with self.lock:
                taken = {running.node.number for running in self.running.values()}
                node = describe(
                    pool,
                    machine,
                    next(number for number in itertools.count(1) if number not in taken),
                    self.subscription,
                )
                make_disk(node, pool, machine)
                self.running[node.name] = Running(node, power.switch_on(node), pool.name, node.labels, taints_of(pool))
        names = {machine.name for machine in machines}
        try:
            wait_until(lambda: names <= _ready(), "nodes", 240, PAUSE)
        except LabError:
            raise Failure(
                "NodesNotReady",
                f"Not all nodes reached Ready state. Expected: {len(names)}, Actual: {len(names & _ready())}",
            ) from None

    def drain(self, pool: Pool, machine: Machine, operation: Operation) -> None:
        settings, node = pool.properties["upgradeSettings"], f"{NODES}/{machine.name}"
        kube.call("PATCH", node, {"spec": {"unschedulable": True}}, tolerate=(404,))
        # One of Azure's minutes is a second here, but a pod's grace period is not shortened.
        deadline = time.monotonic() + settings.get("drainTimeoutInMinutes", 30)
        while (pods := _evictable(machine.name)) and time.monotonic() < deadline + 60:
            blocked = [pod["name"] for path, pod in pods.items() if not _evict(path, pod)]
            if blocked and time.monotonic() > deadline:
                quarantine = {"metadata": {"labels": {f"{PREFIX}upgrade-status": "Quarantined"}}}
                kube.call(
                    "PATCH",
                    node,
                    (
                        quarantine
                        if settings.get("undrainableNodeBehavior") == "Cordon"
                        else {"spec": {"unschedulable": None}}
                    ),
                )
                reason = (
                    "Eviction failed with Too many Requests error. This is often caused by a restrictive Pod Disruption"
                    " Budget (PDB) policy."
                )
                raise Failure(
                    "UpgradeFailed", f"Drain node {machine.name} failed when evicting pod {blocked[0]}. {reason}"
                )
            operation.pause(PAUSE)

    def destroy(self, machine: Machine) -> None:
        if not (running := self.running.get(machine.name)):
            return
        power.switch_off(running.node, running.supply)
        kube.call("DELETE", f"{NODES}/{machine.name}", tolerate=(404,))
        # Kubernetes would take a minute to collect them.
        for path in kube.pods_on(machine.name):
            kube.call("DELETE", f"{path}?gracePeriodSeconds=0", tolerate=(404,))
        shutil.rmtree(running.node.folder)
        with self.lock:
            del self.running[machine.name]

    def relabel(self, pool: Pool) -> None:
        for machine in pool.machines:
            running, labels, taints = self.running.get(machine.name), labels_of(pool, machine), taints_of(pool)
            if running and (running.labels, running.taints) != (labels, taints):
                while not _relabel(running, labels, taints):
                    time.sleep(PAUSE)
                running.labels, running.taints = labels, taints

    def set_container_storage(self, installed: bool) -> None:
        for kind, item in STORAGE.items():
            path = f"/apis/storage.k8s.io/v1/{kind}"
            if installed:
                kube.call("POST", path, item, tolerate=(409,))
            else:
                kube.call("DELETE", f"{path}/{item['metadata']['name']}", tolerate=(404,))

    def set_safeguards(self, enforced: bool, excluded: list[str]) -> None:
        safeguards.enforce(enforced, excluded)

    def kubeconfig(self) -> str:
        return KUBECONFIG.read_text()
