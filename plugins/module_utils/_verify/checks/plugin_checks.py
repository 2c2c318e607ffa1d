"""The node advertises what its devices make. No I/O."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from ..._model.checks.check import Check
from ..._model.kube.objects import allocatable_gpus, labels_of
from ..._model.kube.pod_trouble import trouble_of
from ..._model.status import Status, pass_if
from ..model import Evidence
from . import display_card, dra_checks
from .resources import SLICE, WHOLE, advertised, unshared

SLICE_SIZE = re.compile(r"\d+g")
UNHEALTHY = "Read the device plugin's log on this node: it drops a GPU that it finds unhealthy, until it restarts."
DIFFERS = "Read the device plugin's log on this node, for the devices that it found and the configuration that it has."

Resources = dict[str, int]


class Outcome(NamedTuple):
    """A verdict on the resources. `text` goes on from what the node advertises."""

    status: Status
    text: str
    remedy: str = DIFFERS


def _text(resources: Resources) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items())) or "no GPU"


def _unhealthy(evidence: Evidence, found: Resources) -> Resources:
    """The devices that count in the capacity, and cannot be allocated.

    A resource with nothing to allocate proves nothing: one that the plugin has given up keeps its capacity for minutes.
    """
    node = evidence.node
    capacity = allocatable_gpus({**node, "status": {"allocatable": node["status"].get("capacity", {})}})
    return {name: capacity[name] - count for name, count in found.items() if capacity.get(name, 0) > count}


def _by_size(name: str) -> str:
    """A slice's resource without its memory, which the exporter rounds otherwise than the plugin."""
    size = SLICE_SIZE.search(name)
    return SLICE + size[0] if size and name.startswith(SLICE) else name


def _exported_devices(evidence: Evidence) -> Counter[str]:
    exported = evidence.exported or {}
    # A card in MIG mode is no device. It has instances, or else reports no memory.
    partitioned = {uuid for (uuid, __), series in exported.items() if series.profile}
    with_memory = {key for key, series in exported.items() if "memory_used_mib" in series.readings} or set(exported)
    counts: Counter[str] = Counter()
    for key, series in exported.items():
        if series.profile:
            counts[_by_size(SLICE + series.profile)] += 1
        elif key in with_memory and key[0] not in partitioned:
            counts[WHOLE] += 1
    return counts


def _paired(evidence: Evidence, found: Resources, devices: Counter[str]) -> dict[str, tuple[int, int]]:
    """The advertised count and the devices of each resource. Other names than NVIDIA's count as one resource."""
    offered: Counter[str] = Counter()
    for name, count in found.items():
        plain = name.removesuffix(".shared")
        offered[_by_size(plain) if evidence.gpus is None else plain] += count
    is_mixed = any(name.startswith(SLICE) for name in offered)
    if is_mixed and all(name == WHOLE or name.startswith(SLICE) for name in offered):
        return {name: (offered[name], devices[name]) for name in offered | devices}
    return {WHOLE: (offered.total(), devices.total())}


def _fits(count: int, devices: int, replicas: int | None) -> bool:
    if not count or not devices:
        return False
    # Another owner's plugin may share the devices of each resource any number of times.
    return count == devices * replicas if replicas else count % devices == 0


def _labelled_replicas(evidence: Evidence, name: str) -> int:
    """The replicas that GPU feature discovery has read from the plugin's configuration."""
    label = labels_of(evidence.node).get(f"{name}.replicas", "")
    return int(label) if label.isdigit() else 1


def _of_resource(evidence: Evidence, name: str, count: int, devices: int) -> Outcome | None:
    """What is wrong with the count of one resource, if anything."""
    replicas = evidence.pool.replicas
    is_nvidias_name = bool({name, f"{name}.shared"} & set(allocatable_gpus(evidence.node)))
    text = f"for {devices} devices"
    if is_nvidias_name or name != WHOLE:
        text += f" that provide {name}"
    if _fits(count, devices, replicas):
        labelled = _labelled_replicas(evidence, name)
        if replicas or count >= devices * labelled:
            return None
        return Outcome("warn", f"{text}, and its label says that each is shared {labelled} times")
    fits_one_less = _fits(count, devices - 1, replicas) or (count, devices) == (0, 1)
    if name == WHOLE and fits_one_less and display_card.may_be_exported(evidence):
        return Outcome("warn", text, display_card.DOUBT)
    if replicas:
        return Outcome("fail", f"{text}, and the pool shares each {replicas} times")
    # The exporter shows no compute instances, and another plugin's names may stand for anything.
    is_certain = count < devices or not devices or (evidence.gpus is not None and is_nvidias_name)
    return Outcome("fail" if is_certain else "warn", text)


def _of_external_plugin(evidence: Evidence, found: Resources) -> Outcome:
    if evidence.gpus is None and not evidence.exported:
        return Outcome("skipped" if found else "fail", "and its devices could not be counted")
    devices = _exported_devices(evidence) if evidence.gpus is None else unshared(evidence.gpus, "mixed")
    if not found:
        return Outcome("fail", f"for {devices.total()} devices")
    pairs = _paired(evidence, found, devices)
    problems = [outcome for name, pair in sorted(pairs.items()) if (outcome := _of_resource(evidence, name, *pair))]
    failures = [outcome for outcome in problems if outcome.status == "fail"]
    if problems:
        return (failures or problems)[0]
    return Outcome("pass", f"for {devices.total()} devices")


def _outcome(evidence: Evidence, found: Resources) -> Outcome:
    if unhealthy := _unhealthy(evidence, found):
        return Outcome("fail", f"and its device plugin reports {_text(unhealthy)} more as unhealthy", UNHEALTHY)
    if evidence.gpus is not None and evidence.is_amd:
        devices = sum(len(gpu["mig_devices"]) or 1 for gpu in evidence.gpus)
        return Outcome(pass_if(sum(found.values()) == devices), f"for {devices} devices")
    if evidence.gpus is not None and evidence.own_plugin and evidence.answer:
        wanted = advertised(evidence.gpus, evidence.answer["plugin_config"] or {})
        return Outcome(pass_if(found == wanted), f"and NVML's devices add up to {_text(wanted)}")
    return _of_external_plugin(evidence, found)


def allocatable(evidence: Evidence) -> Check:
    found = allocatable_gpus(evidence.node)
    message = f"the node advertises {_text(found)}"
    for pod in evidence.serving("plugin"):
        if trouble := trouble_of(pod, []):
            message += f", and its device plugin does not run: {trouble}"
            return evidence.check("plugin.allocatable", "fail", message, "Read the plugin's log.")
    if not found and not evidence.own_plugin and dra_checks.is_in_use(evidence):
        return dra_checks.allocatable(evidence)
    status, text, remedy = _outcome(evidence, found)
    return evidence.check("plugin.allocatable", status, f"{message}, {text}", remedy)
