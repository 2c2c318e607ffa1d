"""One node's evidence, with no other team's pods, processes or claims named. It is judged as before. No I/O."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from ..._base.types import Json
from ..._description.pools import Pool
from ..._model import allocators
from ..._model.dra import NodeDra
from ..._model.kube.objects import annotations_of
from ..._model.metrics.scrape import Scrape
from ..._model.node.evidence import HostEvidence, KubeletState
from ..._model.node.gpus import Gpu, GpuProcess
from ..._model.records import driver_record, maintenance_record
from ..._model.records.versioned import write_record
from ..checks import attribution, condition_checks
from ..checks.chain.links import process_name
from ..model import Evidence, Gap, Stored
from ..read.excerpt import only
from . import pods
from .aliases import HIDDEN, WITHHELD, Aliases

Metrics = TypeVar("Metrics", bound=Scrape | Stored)
# The keys of a maintenance record that the checks read, and that name no pod and no process.
OF_MAINTENANCE = ("reason", "phase", "since", "was_cordoned", "touched", "named", "probe", "rejected", "dra_paused")


def _annotations(node: Json) -> dict[str, str]:
    """A failure's text may name any pod or process, and so may what a person wrote."""
    annotations = dict(annotations_of(node))
    if maintenance_record.HOLD in annotations:
        annotations[maintenance_record.HOLD] = HIDDEN
    if record := maintenance_record.read(node):
        kept = only(dict(record), OF_MAINTENANCE)
        if record.get("failure"):
            kept["failure"] = WITHHELD
        if quarantine := record.get("quarantine"):
            kept["quarantine"] = {"since": quarantine["since"], "reason": quarantine["reason"] and WITHHELD}
        annotations[maintenance_record.MAINTENANCE] = write_record(kept)
    if (driver := driver_record.read(node))["failed"]:
        failed = dict.fromkeys(driver["failed"], WITHHELD)
        annotations[driver_record.DRIVER] = write_record({**driver, "failed": failed})
    return annotations


def _condition(condition: Json) -> Json:
    """A GPU monitor quotes the kernel's log, which names processes."""
    if condition["type"] == "Ready" or not condition.get("message"):
        return condition
    return {**condition, "message": condition_checks.codes_in(condition["message"])}


def _node(node: Json) -> Json:
    conditions = list(map(_condition, node["status"].get("conditions") or []))
    return {
        **node,
        "metadata": {**node["metadata"], "annotations": _annotations(node)},
        "status": {**node["status"], "conditions": conditions},
    }


def _pool(pool: Pool, aliases: Aliases) -> Pool:
    if not pool.cache:
        return pool
    namespaces = [name for name in pool.cache["namespaces"] if name in aliases.shown]
    return replace(pool, cache={**pool.cache, "namespaces": namespaces})


def _process(process: GpuProcess, aliases: Aliases) -> GpuProcess:
    uid = process["pod_uid"]
    if uid in aliases.shown_uids:
        return process
    name = allocators.MPS_PROCESS if process_name(process).startswith(allocators.MPS_PROCESS) else HIDDEN
    return {"pid": 0, "name": name, "pod_uid": uid and aliases.uid(uid), "memory_mib": None}


def _gpu(gpu: Gpu, aliases: Aliases) -> Gpu:
    def processes(found: list[GpuProcess] | None) -> list[GpuProcess] | None:
        return found and [_process(process, aliases) for process in found]

    return {
        **gpu,
        "processes": processes(gpu["processes"]),
        "mig_devices": [{**part, "processes": processes(part["processes"])} for part in gpu["mig_devices"]],
    }


def _kubelet(kubelet: KubeletState, aliases: Aliases) -> KubeletState:
    kubelet = kubelet.copy()
    if allocations := kubelet.get("allocations"):
        kubelet["allocations"] = [{**entry, "pod_uid": aliases.uid(entry["pod_uid"])} for entry in allocations]
    if claims := kubelet.get("claims"):
        kubelet["claims"] = [
            {
                **entry,
                "claim": aliases.name(entry["claim"], "claim"),
                "pod_uids": [*map(aliases.uid, entry["pod_uids"])],
            }
            for entry in claims
        ]
    return kubelet


def _host(host: HostEvidence, aliases: Aliases) -> HostEvidence:
    host = host.copy()
    host["nvml"] = {**host["nvml"], "gpus": [_gpu(gpu, aliases) for gpu in host["nvml"]["gpus"]]}
    host["kubelet"] = _kubelet(host["kubelet"], aliases)
    # It lists the processes that held a GPU.
    host["restore_error"] = host["restore_error"] and WITHHELD
    if cache := host.get("cache"):
        missing = [name for name in cache.get("missing_folders", []) if name in aliases.shown]
        host["cache"] = {**cache, "missing_folders": missing, "warnings": []}
    return host


def _dra(state: NodeDra, aliases: Aliases) -> NodeDra:
    state = state.copy()
    state["claimed"] = [
        {**entry, "claim": aliases.name(entry["claim"], "claim"), "pod_uids": [*map(aliases.uid, entry["pod_uids"])]}
        for entry in state["claimed"]
    ]
    return state


def _metrics(source: Metrics, aliases: Aliases) -> Metrics:
    devices = {
        key: replace(series, pods=frozenset(map(aliases.name, sorted(series.pods))))
        for key, series in source.devices.items()
    }
    return replace(source, devices=devices)


def _gap(gap: Gap, aliases: Aliases) -> Gap:
    return replace(gap, reason=aliases.text(gap.reason))


def _lasting(original: Evidence, hidden: Evidence, aliases: Aliases) -> list[str] | None:
    """The same suspicions under the new names. With the old ones, each would look transient and be excused."""
    if not original.lasting:
        return original.lasting
    renamed = attribution.suspicions(hidden)
    lasting = {text for text in original.lasting if text.startswith("monitoring.")}
    for (label, holders), texts in attribution.suspicions(original).items():
        if not texts.isdisjoint(original.lasting):
            lasting |= renamed.get((label, frozenset(map(aliases.name, holders))), set())
    return sorted(lasting)


def of_team(evidence: Evidence, namespaces: tuple[str, ...], aliases: Aliases) -> Evidence:
    def is_shown(pod: Json) -> bool:
        return pod["metadata"]["namespace"] in aliases.shown

    aliases.shown_uids = {pod["metadata"]["uid"] for pod in evidence.pods if is_shown(pod)}
    host, scrape, stored = evidence.host, evidence.scrape, evidence.stored
    container, dra = evidence.container, evidence.dra
    hidden = replace(
        evidence,
        pool=_pool(evidence.pool, aliases),
        node=_node(evidence.node),
        pods=[pod if is_shown(pod) else pods.hidden(pod, aliases) for pod in evidence.pods],
        host=_gap(host, aliases) if isinstance(host, Gap) else _host(host, aliases),
        scrape=_gap(scrape, aliases) if isinstance(scrape, Gap) else _metrics(scrape, aliases),
        stored=_gap(stored, aliases) if isinstance(stored, Gap) else _metrics(stored, aliases),
        container=_gap(container, aliases) if isinstance(container, Gap) else container,
        dra=_gap(dra, aliases) if isinstance(dra, Gap) else dra and _dra(dra, aliases),
        only_namespaces=list(namespaces),
    )
    return replace(hidden, lasting=_lasting(evidence, hidden, aliases))
