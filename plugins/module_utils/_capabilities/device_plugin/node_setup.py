"""Nodes of one pool can differ in their kubelet root and their NVIDIA runtime. Each set-up gets DaemonSets of its own."""

from __future__ import annotations

from collections import Counter

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import READERS, concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import NODES
from ..._clients.kube.readings import Readings
from ..._model.kube.objects import annotations_of, has_labels, is_ready, labels_of, name_of
from ..._model.names import SETUP
from ..._model.records.versioned import node_record, write_record
from ..._plan.node_variants import future_node, setup_of, variant

# No DaemonSet selects this value. AMD's plugin and exporter would only crash there.
NO_DRIVER = "no-driver"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"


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


def _skipped_without_python(pool: Json, names: list[str]) -> str:
    asked = {
        "mig": pool["wish"]["owns_mig"] and pool["wish"]["mig"],
        "time_slicing": pool["wish"]["replicas"],
        "cache": pool["cache"],
        "driver": pool["driver"],
    }
    skipped = ["NVML's checks", *(f"the pool's {key}" for key, value in asked.items() if value)]
    return (
        f"Pool {pool['name']} runs as with no agent on {listed(names)}, for lack of Python 3.9 or later. Skipped there:"
        f" {listed(skipped)}. The usual kubelet root and runtime are assumed: set kubelet_root and runtime_class if"
        " they differ."
    )


def _patch(node: Json, facts: Json, label: str | None) -> Json | None:
    record = (
        write_record({key: value for key, value in facts.items() if key != "failure"})
        if "kubelet_root" in facts
        else None
    )
    if (labels_of(node).get(SETUP), annotations_of(node).get(SETUP)) == (label, record):
        return None
    return {"metadata": {"labels": {SETUP: label}, "annotations": {SETUP: record}}}


def converge(readings: Readings, pools: list[Json], use_agents: bool, check_mode: bool) -> Json:
    client = readings.client
    nodes = list(client.each(NODES))
    class_of_handler = {
        item["handler"]: name_of(item) for item in reversed(client.all_of("node.k8s.io/v1", "RuntimeClass"))
    }
    variants, patches, warnings, handlers = [], [], [], set()
    for pool in pools:
        members = [node for node in nodes if has_labels(node, pool["selector"])]
        facts = _read(readings if use_agents else None, pool, members)
        setups = {name_of(node): setup_of(pool, node, facts[name_of(node)], class_of_handler) for node in members}
        read = [name for name in setups if "kubelet_root" in facts[name]]
        ranked = Counter(
            [setups[name] for name in read or setups] or [setup_of(pool, future_node(pool), {}, class_of_handler)]
        )
        usual = max(sorted(ranked, key=str), key=ranked.__getitem__)
        # A node keeps sharing until its maintenance, whatever the description says by now.
        shared = max([pool["replicas"] or 1, *(entry.get("replicas", 1) for entry in facts.values())]) > 1
        shared |= any(GKE_SHARING in labels_of(node) for node in members)
        variants += [variant(pool, setup, setup == usual, shared) for setup in sorted(ranked, key=str)]
        labels = {name: setups[name].id for name in read if setups[name] != usual}
        if driverless := [name for name in read if facts[name].get("amdgpu") is False]:
            labels |= dict.fromkeys(driverless, NO_DRIVER)
            warnings.append(
                f"The AMD driver is missing on {listed(driverless)}: amdgpu is not loaded. Install it, and run the site"
                " playbook again."
            )
        patches += [
            (node, patch)
            for node in members
            if (patch := _patch(node, facts[name_of(node)], labels.get(name_of(node))))
        ]
        handlers |= {setups[name].runtime_class for name in read if not pool["runtime_class"]} - {
            None,
            *class_of_handler.values(),
        }
        if failed := [name for name, entry in facts.items() if "failure" in entry]:
            warnings.append(f"The set-up of {listed(failed)} could not be read: {facts[failed[0]]['failure']}.")
        if without_python := [name for name, entry in facts.items() if "no_python" in entry]:
            warnings.append(_skipped_without_python(pool, without_python))
        unserved = [
            name
            for name in read
            if not (setups[name].runtime_class or setups[name].driver_root or pool["runtime_class"])
        ]
        if bare := [name for name in unserved if facts[name].get("toolkit") is False]:
            warnings.append(
                f"No NVIDIA container runtime was found on {listed(bare)}. Give the pool a driver, or set its"
                " runtime_class."
            )
        if check_mode and use_agents and members and not read and not without_python:
            warnings.append(
                f"Pool {pool['name']}: check mode cannot know the kubelet root and the runtime before the agent runs."
                " It shows the usual ones."
            )
    if not check_mode:
        concurrently(lambda change: client.update_node(change[0], lambda __: change[1]), patches)
    diff = {
        "before": {name_of(node): annotations_of(node).get(SETUP) for node, __ in patches},
        "after": {name_of(node): p["metadata"]["annotations"][SETUP] for node, p in patches},
    }
    return {
        "changed": bool(patches),
        "variants": variants,
        "missing_handlers": sorted(handlers - set(class_of_handler)),
        "warnings": warnings,
        "diff": diff,
    }
