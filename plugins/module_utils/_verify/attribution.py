"""The chain from NVML's processes to the kubelet, the exporter and Prometheus. It names the first link that breaks. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._common import Json, listed
from .._kube.objects import full_name, requested_gpus
from .._metrics.scrape import DeviceKey
from .model import Check, DeviceRow, Evidence, Findings, Gap

LINKS = {
    "attribution.kubelet": "every GPU process is in a pod that the kubelet gave the device to",
    "attribution.exporter": "the exporter names the pods that hold the devices",
    "attribution.prometheus": "Prometheus names the pods that the exporter names",
}


@dataclass(frozen=True)
class Device:
    label: str
    key: DeviceKey
    uuid: str | None
    profile: str | None = None
    # None where they could not be listed.
    processes: list[Json] | None = field(default_factory=list)
    ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Break:
    link: str
    attribution: str
    message: str
    remedy: str | None = None

    @property
    def status(self) -> str:
        return "unknown" if self.attribution == "unknown" else "fail"


def _devices_of(gpu: Json) -> list[Device]:
    index, uuid = gpu["index"], gpu["uuid"]
    slices = [
        Device(
            f"GPU {index} instance {device['gpu_instance_id']} ({device['profile']})",
            (uuid, device["gpu_instance_id"]),
            device["uuid"],
            device["profile"],
            device["processes"],
            # The second of each is GKE's form.
            (device["uuid"], f"nvidia{index}/gi{device['gpu_instance_id']}"),
        )
        for device in gpu["mig_devices"]
    ]
    return slices or [Device(f"GPU {index}", (uuid, None), uuid, None, gpu["processes"], (uuid, f"nvidia{index}"))]


def _pods_text(pods: set[str]) -> str:
    return listed(sorted(pods)) or "no pod"


def _difference(wanted: set[str], found: set[str]) -> str:
    return "wrong" if found - wanted else "missing"


def _process_break(device: Device, holders: set[str], pods: dict[str, str]) -> Break | None:
    if device.processes is None:
        return Break("attribution.kubelet", "unknown", f"NVML does not list the processes of {device.label}")
    for process in device.processes:
        if process["pod_uid"] in pods and pods[process["pod_uid"]] not in holders:
            message = f"{pods[process['pod_uid']]} runs on {device.label}, which the kubelet gave to {_pods_text(holders)}"
            return Break("attribution.kubelet", "wrong", message, "Make the pod request its GPUs. NVIDIA_VISIBLE_DEVICES=all gets it past the scheduler.")
    for process in device.processes:
        if process["pod_uid"] not in pods:
            message = f"process {process['pid']} ({process['name']}) runs on {device.label}, and is in no live pod"
            return Break("attribution.kubelet", "unknown", message, "Look at that process on the node: its load counts as the pod's, or as no one's.")
    return None


def _exporter_remedy(evidence: Evidence, holders: set[str], named: set[str]) -> str:
    if len(holders) > 1 and named:
        return "Set KUBERNETES_VIRTUAL_GPUS=true on the exporter: without it, a shared GPU gets the name of one pod."
    root = "the kubelet's root" if isinstance(evidence.host, Gap) else evidence.host["kubelet"]["root"]
    return f"The exporter needs {root}/pod-resources mounted, and DCGM_EXPORTER_KUBERNETES=true. For ours, run the site playbook."


def _exporter_break(evidence: Evidence, device: Device, holders: set[str]) -> Break | None:
    if isinstance(evidence.scrape, Gap):
        return Break("attribution.exporter", "unknown", "the exporter was not read")
    series = evidence.scrape.devices.get(device.key)
    if series and series.pods == holders:
        return None
    given = f"kubelet gave {device.label} to {_pods_text(holders)}"
    if not series:
        return Break("attribution.exporter", "missing", f"{given}, but the exporter has no series for it", "Restart the exporter on this node.")
    message = f"{given}, but the exporter names {_pods_text(series.pods)}"
    return Break("attribution.exporter", _difference(holders, series.pods), message, _exporter_remedy(evidence, holders, series.pods))


def _prometheus_break(evidence: Evidence, device: Device) -> Break | None:
    if isinstance(evidence.stored, Gap) or isinstance(evidence.scrape, Gap):
        skipped = isinstance(evidence.stored, Gap) and evidence.stored.status == "skipped"
        return None if skipped else Break("attribution.prometheus", "unknown", "Prometheus was not read")
    named = evidence.scrape.devices[device.key].pods
    series = evidence.stored.devices.get(evidence.scrape.witness or "", {}).get(device.key)
    if series and series.pods == named:
        return None
    exported = f"the exporter names {_pods_text(named)} on {device.label}"
    if not series:
        return Break(
            "attribution.prometheus",
            "missing",
            f"{exported}, but Prometheus has no series for it",
            "Look at Prometheus's targets and its metric_relabel_configs.",
        )
    moved = "The workload has moved to exported_pod. " if series.displaced else ""
    remedy = f"{moved}Keep pod, namespace and container off the scrape target, and drop none of the exporter's."
    return Break("attribution.prometheus", _difference(named, series.pods), f"{exported}, but Prometheus names {_pods_text(series.pods)}", remedy)


def _holders(evidence: Evidence, allocations: list[Json], devices: list[Device]) -> tuple[dict[str | None, set[str]], list[Break]]:
    """The pods of each device by its UUID, and the allocations that lead nowhere."""
    pods = {pod["metadata"]["uid"]: full_name(pod) for pod in evidence.pods}
    uuid_of = {name: device.uuid for device in devices for name in device.ids}
    holders: dict[str | None, set[str]] = defaultdict(set)
    strays = []
    for allocation in (allocation for allocation in allocations if allocation["pod_uid"] in pods):
        for name in (name.partition("::")[0].partition("/vgpu")[0] for name in allocation["ids"]):
            if name in uuid_of:
                holders[uuid_of[name]].add(pods[allocation["pod_uid"]])
            else:
                message = f"kubelet gave {name} to {pods[allocation['pod_uid']]}, and NVML has no such device to use"
                strays.append(Break("attribution.kubelet", "wrong", message, "The device was lost or repartitioned. Delete the pod."))
    allocated = {allocation["pod_uid"] for allocation in allocations}
    for pod in evidence.pods:
        if requested_gpus(pod) and pod["status"].get("phase") == "Running" and pod["metadata"]["uid"] not in allocated:
            strays.append(Break("attribution.kubelet", "unknown", f"{full_name(pod)} asks for a GPU, and the kubelet's checkpoint has none for it"))
    return holders, strays


def _row(evidence: Evidence, device: Device, pods: set[str], attribution: str) -> DeviceRow:
    return DeviceRow(evidence.pool.name, evidence.name, device.uuid, device.key[0] if device.profile else None, device.profile, sorted(pods), attribution)


def _follow_from_node(evidence: Evidence, host: Json) -> Iterator[tuple[DeviceRow | None, Break | None]]:
    gpus = evidence.gpus or []
    devices = [device for gpu in gpus for device in _devices_of(gpu)]
    sick = {gpu["uuid"] for gpu in gpus if gpu["error"]}
    holders, strays = _holders(evidence, host["kubelet"].get("allocations", []), devices)
    pods = {pod["metadata"]["uid"]: full_name(pod) for pod in evidence.pods}
    yield from ((None, stray) for stray in strays)
    for device in devices:
        own = holders[device.uuid]
        # Compute instances share their GPU instance's series.
        together = {pod for other in devices if other.key == device.key for pod in holders[other.uuid]}
        if host["kubelet"]["error"] or device.key[0] in sick:
            broken: Break | None = Break("attribution.kubelet", "unknown", host["kubelet"]["error"] or f"{device.label} could not be read")
        else:
            broken = _process_break(device, own, pods) or _exporter_break(evidence, device, together) or _prometheus_break(evidence, device)
        yield _row(evidence, device, own, broken.attribution if broken else "idle" if not own else "exact" if len(together) == 1 else "shared"), broken


def _follow_from_exporter(evidence: Evidence) -> Iterator[tuple[DeviceRow | None, Break | None]]:
    """Without the node, the exporter can be held only against what the pods ask for."""
    if isinstance(evidence.scrape, Gap):
        yield None, Break("attribution.exporter", "unknown", "the exporter was not read")
        return
    asking = {full_name(pod): pod["status"].get("phase") for pod in evidence.pods if requested_gpus(pod)}
    named = {pod for series in evidence.scrape.devices.values() for pod in series.pods}
    unnamed = {pod for pod, phase in asking.items() if phase == "Running"} - named
    if unnamed:
        message = f"{_pods_text(unnamed)} holds a GPU here, but the exporter names it on none"
        yield None, Break("attribution.exporter", "missing", message, _exporter_remedy(evidence, set(asking), named))
    for key, series in evidence.scrape.devices.items():
        label = f"GPU {series.index}" + (f" instance {key[1]}" if series.profile else "")
        device = Device(label, key, None if series.profile else key[0], series.profile)
        strangers = series.pods - set(asking)
        wrong = Break(
            "attribution.exporter", "wrong", f"the exporter names {_pods_text(strangers)} on {label}, which asks for no GPU here", "Restart the exporter."
        )
        broken = wrong if strangers else _prometheus_break(evidence, device)
        yield _row(evidence, device, series.pods, broken.attribution if broken else "consistent" if series.pods else "unknown" if unnamed else "idle"), broken


def _intact_links(evidence: Evidence, results: list[tuple[DeviceRow | None, Break | None]]) -> Iterator[Check]:
    broken = {result.link for _, result in results if result}
    held = sum(bool(row and row.pods) for row, _ in results)
    for link, claim in LINKS.items():
        if link in broken:
            # What comes after a break was not followed for every device, so it does not pass.
            return
        if link == "attribution.kubelet" and evidence.gpus is None:
            yield evidence.check(link, evidence.host.status if isinstance(evidence.host, Gap) else "unknown", "NVML was not read")
        elif link == "attribution.prometheus" and isinstance(evidence.stored, Gap):
            yield evidence.check(link, "skipped", "Prometheus was not read")
        elif not held:
            yield evidence.check(link, "skipped", "no pod holds a device here, and none is named")
        else:
            yield evidence.check(link, "pass", f"{claim} ({held} held)")


def follow(evidence: Evidence) -> Findings:
    results = list(_follow_from_exporter(evidence) if isinstance(evidence.host, Gap) or evidence.gpus is None else _follow_from_node(evidence, evidence.host))
    checks = {}
    for row, broken in results:
        if broken:
            # One unread source is one finding, not one for each device.
            device = row.uuid or row.parent if row and not broken.message.endswith("was not read") else None
            checks[broken.message] = evidence.check(broken.link, broken.status, broken.message, broken.remedy, device)
    return Findings([*_intact_links(evidence, results), *checks.values()], [row for row, _ in results if row])
