"""Nodes of one pool can differ in their kubelet root and their NVIDIA runtime. Each set-up gets DaemonSets of its own."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..._base.common import READERS, FleetError, Json, concurrently, digest, listed, write_record
from ..._clients.kube import agent
from ..._clients.kube.client import NODES
from ..._clients.kube.readings import Readings
from ..._model.azure.identity import AGENT_POOL, NODE_GROUP
from ..._model.kube.objects import annotations_of, has_labels, is_ready, labels_of, name_of, node_record

# As an annotation it keeps what was read, for the runs in which the node is down. As a label it marks a pool's exceptions.
SETUP = "gpufleet/setup"
# No DaemonSet selects this value. AMD's plugin and exporter would only crash there.
NO_DRIVER = "no-driver"
GKE_GPUS = ("cloud.google.com/gke-accelerator", "cloud.google.com/gke-nodepool", "cloud.google.com/compute-class")
GKE_WITHOUT_PLUGIN = "gke-no-default-nvidia-gpu-device-plugin"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_DRIVER_ROOT = "/home/kubernetes/bin/nvidia"


class Setup(NamedTuple):
    kubelet_root: str
    runtime_class: str | None
    # The folder that a pod must mount, where no runtime adds the driver.
    driver_root: str | None = None

    @property
    def id(self) -> str:
        """It is in nodes' labels and DaemonSets' names, so a field that is not set does not change it."""
        return digest(self if self.driver_root else (self.kubelet_root, self.runtime_class))


def request(pool: Json) -> Json:
    return {"vendor": pool.get("vendor", "nvidia")}


def _read(readings: Readings | None, pool: Json, nodes: list[Json]) -> dict[str, Json]:
    def read(node: Json) -> Json:
        if not (readings and is_ready(node) and readings.reaches(name_of(node))):
            return node_record(node, SETUP)
        try:
            return readings.ask(name_of(node), "setup", request(pool))
        except agent.NoPython:
            return {"no_python": True}
        except FleetError as error:
            return {**node_record(node, SETUP), "failure": str(error)}

    return dict(zip(map(name_of, nodes), concurrently(read, nodes, READERS), strict=True))


def _has_googles_stack(node: Json) -> bool:
    """Google's plugin mounts the driver into pods, and there is no NVIDIA runtime."""
    labels = labels_of(node)
    return any(key in labels for key in GKE_GPUS) and labels.get(GKE_WITHOUT_PLUGIN) != "true"


def _future_node(pool: Json) -> Json:
    """What is known of the first node of an empty pool."""
    on_aks = pool["aks"] or AGENT_POOL in pool["selector"]
    return {"metadata": {"labels": {**pool["selector"], **({NODE_GROUP: ""} if on_aks else {})}}}


def setup_of(pool: Json, node: Json, facts: Json, class_of_handler: dict[str, str]) -> Setup:
    kubelet_root = (pool["kubelet_root"] or facts.get("kubelet_root", "/var/lib/kubelet")).rstrip("/")
    if _has_googles_stack(node) and not pool["runtime_class"]:
        return Setup(kubelet_root, None, GKE_DRIVER_ROOT)
    if pool.get("vendor") == "amd":
        runtime_class: str | None = None
    elif pool["driver"] and pool["owners"]["driver"] != "external" and (facts.get("named_nvidia") or facts.get("toolkit") is False):
        # The driver role makes this handler, and it stays whichever runtime is the default.
        runtime_class = class_of_handler.get("nvidia", "nvidia")
    elif "handler" in facts:
        runtime_class = facts["handler"] and class_of_handler.get(facts["handler"], facts["handler"])
    else:
        # AKS makes NVIDIA's runtime the default, and has no handler named nvidia.
        runtime_class = None if NODE_GROUP in labels_of(node) else class_of_handler.get("nvidia")
    if pool["runtime_class"]:
        runtime_class = None if pool["runtime_class"] == "default" else pool["runtime_class"]
    return Setup(kubelet_root, runtime_class)


def _variant(pool: Json, setup: Setup, usual: bool, shared: bool) -> Json:
    # A node that joins later has no label of ours, and so gets the usual set-up.
    expression = {"key": SETUP, "operator": "DoesNotExist"} if usual else {"key": SETUP, "operator": "In", "values": [setup.id]}
    return {"name": pool["name"] + ("" if usual else f"-{setup.id[:6]}"), "pool": pool, "expression": expression, "shared": shared, **setup._asdict()}


def likely_variant(pool: Json, nodes: list[Json]) -> Json:
    """Before any agent has answered. It names no RuntimeClass, since that may not be made yet."""
    node = next((node for node in nodes if has_labels(node, pool["selector"])), _future_node(pool))
    setup = setup_of(pool, node, {}, {})._replace(runtime_class=None)
    return _variant({**pool, "nodes": []}, setup, usual=True, shared=(pool["replicas"] or 1) > 1)


def _skipped_without_python(pool: Json, names: list[str]) -> str:
    asked = {
        "mig": pool["wish"]["owns_mig"] and pool["wish"]["mig"],
        "time_slicing": pool["wish"]["replicas"],
        "cache": pool["cache"],
        "driver": pool["driver"],
    }
    skipped = ["NVML's checks", *(f"the pool's {key}" for key, value in asked.items() if value)]
    return (
        f"Pool {pool['name']} runs as with no agent on {listed(names)}, for lack of Python 3.9 or later. Skipped there: {listed(skipped)}. "
        "The usual kubelet root and runtime are assumed: set kubelet_root and runtime_class if they differ."
    )


def _patch(node: Json, facts: Json, label: str | None) -> Json | None:
    record = write_record({key: value for key, value in facts.items() if key != "failure"}) if "kubelet_root" in facts else None
    if (labels_of(node).get(SETUP), annotations_of(node).get(SETUP)) == (label, record):
        return None
    return {"metadata": {"labels": {SETUP: label}, "annotations": {SETUP: record}}}


def converge(readings: Readings, pools: list[Json], use_agents: bool, check_mode: bool) -> Json:
    client = readings.client
    nodes = list(client.each(NODES))
    class_of_handler = {item["handler"]: name_of(item) for item in reversed(client.all_of("node.k8s.io/v1", "RuntimeClass"))}
    variants, patches, warnings, handlers = [], [], [], set()
    for pool in pools:
        members = [node for node in nodes if has_labels(node, pool["selector"])]
        facts = _read(readings if use_agents else None, pool, members)
        setups = {name_of(node): setup_of(pool, node, facts[name_of(node)], class_of_handler) for node in members}
        read = [name for name in setups if "kubelet_root" in facts[name]]
        ranked = Counter([setups[name] for name in read or setups] or [setup_of(pool, _future_node(pool), {}, class_of_handler)])
        usual = max(sorted(ranked, key=str), key=ranked.__getitem__)
        # A node keeps sharing until its maintenance, whatever the description says by now.
        shared = max([pool["replicas"] or 1, *(entry.get("replicas", 1) for entry in facts.values())]) > 1
        shared |= any(GKE_SHARING in labels_of(node) for node in members)
        variants += [_variant(pool, setup, setup == usual, shared) for setup in sorted(ranked, key=str)]
        labels = {name: setups[name].id for name in read if setups[name] != usual}
        if driverless := [name for name in read if facts[name].get("amdgpu") is False]:
            labels |= dict.fromkeys(driverless, NO_DRIVER)
            warnings.append(f"The AMD driver is missing on {listed(driverless)}: amdgpu is not loaded. Install it, and run the site playbook again.")
        patches += [(node, patch) for node in members if (patch := _patch(node, facts[name_of(node)], labels.get(name_of(node))))]
        handlers |= {setups[name].runtime_class for name in read if not pool["runtime_class"]} - {None, *class_of_handler.values()}
        if failed := [name for name, entry in facts.items() if "failure" in entry]:
            warnings.append(f"The set-up of {listed(failed)} could not be read: {facts[failed[0]]['failure']}.")
        if without_python := [name for name, entry in facts.items() if "no_python" in entry]:
            warnings.append(_skipped_without_python(pool, without_python))
        unserved = [name for name in read if not (setups[name].runtime_class or setups[name].driver_root or pool["runtime_class"])]
        if bare := [name for name in unserved if facts[name].get("toolkit") is False]:
            warnings.append(f"No NVIDIA container runtime was found on {listed(bare)}. Give the pool a driver, or set its runtime_class.")
        if check_mode and use_agents and members and not read and not without_python:
            warnings.append(f"Pool {pool['name']}: check mode cannot know the kubelet root and the runtime before the agent runs. It shows the usual ones.")
    if not check_mode:
        concurrently(lambda change: client.update_node(change[0], lambda __: change[1]), patches)
    diff = {
        "before": {name_of(node): annotations_of(node).get(SETUP) for node, __ in patches},
        "after": {name_of(node): p["metadata"]["annotations"][SETUP] for node, p in patches},
    }
    return {"changed": bool(patches), "variants": variants, "missing_handlers": sorted(handlers - set(class_of_handler)), "warnings": warnings, "diff": diff}
