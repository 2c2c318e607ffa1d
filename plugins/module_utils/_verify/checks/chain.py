"""Following each device from NVML's processes to the kubelet, the exporter and Prometheus, up to the first break. No I/O."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from ..._base.text import listed
from ..._base.types import Json
from ..._model.kube.objects import allocatable_gpus, full_name, requested_gpus
from ..._model.metrics.scrape import DeviceKey
from ..model import Evidence, Gap
from . import diagnosis

KUBELET, EXPORTER, PROMETHEUS = "attribution.kubelet", "attribution.exporter", "attribution.prometheus"


@dataclass(frozen=True)
class Device:
    gpu: str
    key: DeviceKey
    uuid: str | None
    profile: str | None = None
    # None where they were not listed.
    processes: list[Json] | None = None
    ids: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"GPU {self.gpu}" + (f" instance {self.key[1]} ({self.profile})" if self.profile else "")


@dataclass(frozen=True)
class Break:
    """A `firm` break cannot come from a pod that has just started or ended. `behind` is the check that explains it."""

    link: str
    attribution: str
    message: str
    remedy: str | None = None
    firm: bool = False
    behind: str | None = None


@dataclass(frozen=True)
class Followed:
    """With no device, it is a break that belongs to the node."""

    device: Device | None
    holders: frozenset[str] = frozenset()
    attribution: str = "unknown"
    broken: Break | None = None

    @property
    def suspicion(self) -> str | None:
        """The same for as long as the device has the same pods, whichever wrong names a link gives from one scrape to the next."""
        if not self.broken or self.broken.firm:
            return None
        if self.device and self.broken.link != KUBELET:
            return f"{self.broken.link} {self.device.label} {sorted(self.holders)}"
        return self.broken.message


def claiming_pods(evidence: Evidence) -> set[str]:
    """DRA gives out devices past the kubelet's checkpoint, so these pods cannot be followed."""
    return {full_name(pod) for pod in evidence.pods if pod["spec"].get("resourceClaims") and not requested_gpus(pod)}


def pods_by_uid(evidence: Evidence) -> dict[str, str]:
    return {pod["metadata"]["uid"]: full_name(pod) for pod in evidence.pods}


def _devices_of(gpu: Json, aliases: dict[str, Json]) -> list[Device]:
    index, uuid = str(gpu["index"]), gpu["uuid"]
    # The second id of each is GKE's form.
    slices = [
        Device(
            index,
            (uuid, part["gpu_instance_id"]),
            part["uuid"],
            part["profile"],
            part["processes"],
            (part["uuid"], f"nvidia{index}/gi{part['gpu_instance_id']}"),
        )
        for part in gpu["mig_devices"]
    ]
    devices = slices or [Device(index, (uuid, None), uuid, None, gpu["processes"], (uuid, f"nvidia{index}"))]
    return [
        replace(device, ids=(aliases[device.uuid]["id"],)) if device.uuid in aliases else device for device in devices
    ]


def process_name(process: Json) -> str:
    """One that has just ended has none."""
    return process["name"] or "unnamed"


def _pods_text(pods: set[str]) -> str:
    return listed(sorted(pods)) or "no pod"


def _difference(wanted: set[str], found: set[str]) -> str:
    return "wrong" if found - wanted else "missing"


def _process_break(
    evidence: Evidence, device: Device, holders: set[str], pods: dict[str, str], all_holders: set[str]
) -> Break | None:
    if device.processes is None:
        message = f"{evidence.tool} does not list the processes of {device.label}"
        return Break(
            KUBELET, "unknown", message, "Waive this check if the device or its driver cannot list them.", firm=True
        )
    for pod in (pods[process["pod_uid"]] for process in device.processes if process["pod_uid"] in pods):
        if pod not in holders:
            elsewhere, unasked = diagnosis.TRESPASS[evidence.vendor]
            return Break(
                KUBELET,
                "wrong",
                f"{pod} runs on {device.label}, which the kubelet gave to {_pods_text(holders)}",
                elsewhere if pod in all_holders else unasked,
            )
    for process in (process for process in device.processes if process["pod_uid"] not in pods):
        message = f"process {process['pid']} ({process_name(process)}) runs on {device.label}, and is in no live pod"
        return Break(
            KUBELET, "unknown", message, "Look at that process on the node: its load counts as a pod's, or as no one's."
        )
    return None


class Chain:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.pods = pods_by_uid(evidence)
        self.claiming = claiming_pods(evidence)
        self.exported = evidence.exported
        self.stored = evidence.in_prometheus
        # Where the exporter may not be asked, Prometheus is held against the link before it.
        self.link, self.source = (
            (PROMETHEUS, "Prometheus") if isinstance(evidence.scrape, Gap) else (EXPORTER, "the exporter")
        )
        self.exporter_names_none = not any(series.pods for series in (self.exported or {}).values())
        self.prometheus_names_none = not any(series.pods for series in (self.stored or {}).values())

    def _unread(self) -> Break:
        return Break(EXPORTER, "unknown", "the exporter was not read", firm=True, behind="monitoring.exporter")

    def _exporter_break(self, device: Device, holders: set[str]) -> Break | None:
        if self.exported is None:
            return self._unread()
        series = self.exported.get(device.key)
        given = f"kubelet gave {device.label} to {_pods_text(holders)}"
        if not series:
            return Break(
                self.link,
                "missing",
                f"{given}, but {self.source} has no series for it",
                "Restart the exporter on this node.",
                firm=True,
            )
        if series.pods == holders:
            return None
        remedy = diagnosis.of_exporter(self.evidence, holders, series.pods, bool(device.profile))
        message = f"{given}, but {self.source} names {_pods_text(series.pods)}"
        return Break(self.link, _difference(holders, series.pods), message, remedy, firm=self.exporter_names_none)

    def _prometheus_break(self, device: Device) -> Break | None:
        if self.stored is None:
            skipped = isinstance(self.evidence.stored, Gap) and self.evidence.stored.status == "skipped"
            return (
                None
                if skipped
                else Break(PROMETHEUS, "unknown", "Prometheus was not read", firm=True, behind="monitoring.prometheus")
            )
        named, series = (self.exported or {})[device.key].pods, self.stored.get(device.key)
        exported = f"the exporter names {_pods_text(named)} on {device.label}"
        if not series:
            return Break(
                PROMETHEUS,
                "missing",
                f"{exported}, but Prometheus has no series for it",
                "Look at Prometheus's metric_relabel_configs.",
                firm=True,
            )
        if series.pods == named:
            return None
        message = f"{exported}, but Prometheus names {_pods_text(series.pods)}"
        return Break(
            PROMETHEUS, _difference(named, series.pods), message, diagnosis.RELABELLED, firm=self.prometheus_names_none
        )

    def _holders(
        self, allocations: list[Json], devices: list[Device]
    ) -> tuple[dict[str | None, set[str]], list[tuple[str, Break]]]:
        """The pods of each device by its UUID, and the allocations that lead nowhere."""
        uuid_of = {name: device.uuid for device in devices for name in device.ids}
        holders: dict[str | None, set[str]] = defaultdict(set)
        strays = []
        for allocation in (allocation for allocation in allocations if allocation["pod_uid"] in self.pods):
            for name in (name.partition("::")[0].partition("/vgpu")[0] for name in allocation["ids"]):
                if name in uuid_of:
                    holders[uuid_of[name]].add(self.pods[allocation["pod_uid"]])
                else:
                    message = (
                        f"kubelet gave {name} to {self.pods[allocation['pod_uid']]}, and {self.evidence.tool} has no"
                        " such device to use"
                    )
                    strays.append(
                        (
                            self.pods[allocation["pod_uid"]],
                            Break(KUBELET, "wrong", message, "The device was lost or repartitioned. Delete the pod."),
                        )
                    )
        allocated = {allocation["pod_uid"] for allocation in allocations}
        for pod in self.evidence.pods:
            if (
                requested_gpus(pod)
                and pod["status"].get("phase") == "Running"
                and pod["metadata"]["uid"] not in allocated
            ):
                message = f"{full_name(pod)} asks for a GPU, and the kubelet's checkpoint has none for it"
                strays.append((full_name(pod), Break(KUBELET, "unknown", message, "Delete the pod.")))
        return holders, strays

    def _is_claimed(self, device: Device) -> bool:
        series = (self.exported or {}).get(device.key)
        return bool(
            self.claiming
            & {
                *(series.pods if series else ()),
                *(self.pods.get(process["pod_uid"]) for process in device.processes or []),
            }
        )

    def from_node(self, gpus: list[Json], kubelet: Json) -> list[Followed]:
        devices = [device for gpu in gpus for device in _devices_of(gpu, self.evidence.aliases)]
        sick = {str(gpu["index"]) for gpu in gpus if gpu["error"]}
        holders, strays = self._holders(kubelet.get("allocations", []), devices)
        all_holders = {pod for pods in holders.values() for pod in pods}
        # Compute instances share their GPU instance's series.
        together: dict[DeviceKey, set[str]] = defaultdict(set)
        for device in devices:
            together[device.key] |= holders[device.uuid]
        results = [
            Followed(None, frozenset({pod}), broken=replace(stray, behind="gpu.responds" if sick else None))
            for pod, stray in strays
            if not kubelet["error"]
        ]
        for device in devices:
            own = holders[device.uuid]
            broken: Break | None
            if self._is_claimed(device):
                results.append(Followed(device))
                continue
            if device.gpu in sick:
                broken = Break(
                    KUBELET, "unknown", f"{device.label} could not be read", firm=True, behind="gpu.responds"
                )
            elif kubelet["error"]:
                broken = Break(
                    KUBELET, "unknown", kubelet["error"], "Restart the kubelet on a drained node.", firm=True
                )
            else:
                broken = _process_break(self.evidence, device, own, self.pods, all_holders)
                broken = broken or self._exporter_break(device, together[device.key]) or self._prometheus_break(device)
            results.append(
                Followed(
                    device,
                    frozenset(own),
                    "idle" if not own else "exact" if len(together[device.key]) == 1 else "shared",
                    broken,
                )
            )
        return results

    def from_specs(self) -> list[Followed]:
        """Without the node, the metrics can be held only against what the pods ask for."""
        if self.exported is None:
            return [Followed(None, broken=self._unread())]
        asking = {full_name(pod): pod for pod in self.evidence.pods if requested_gpus(pod)}
        counts = {name: sum(name in series.pods for series in self.exported.values()) for name in asking}
        # Where no device is shared, a pod is named once for each that its containers ask for.
        shared = sum(allocatable_gpus(self.evidence.node).values()) > len(self.exported)
        due = {
            name: sum(requested_gpus({"spec": {"containers": pod["spec"]["containers"]}}).values())
            for name, pod in asking.items()
        }
        running = [name for name, pod in asking.items() if pod["status"].get("phase") == "Running"]
        unnamed = sorted(name for name in running if counts[name] < (min(due[name], 1) if shared else due[name]))
        results = []
        for key, series in self.exported.items():
            device = Device(series.index, key, None if series.profile else key[0], series.profile)
            if self._is_claimed(device):
                results.append(Followed(device))
                continue
            broken = None
            if strangers := series.pods - set(asking):
                message = (
                    f"{self.source} names {_pods_text(strangers)} on {device.label}, and no such pod asks for a GPU"
                    " here"
                )
                broken = Break(
                    self.link,
                    "wrong",
                    message,
                    diagnosis.of_exporter(self.evidence, set(), strangers, bool(series.profile)),
                )
            attribution = "consistent" if series.pods else "unknown" if unnamed or self.claiming else "idle"
            results.append(
                Followed(device, frozenset(series.pods), attribution, broken or self._prometheus_break(device))
            )
        all_taken = all(series.pods for series in self.exported.values())
        for name in unnamed:
            is_slice = any(series.profile for series in self.exported.values())
            remedy = (
                diagnosis.of_sharers(self.evidence)
                if not self.evidence.is_amd and (all_taken or (shared and not self.exporter_names_none))
                else diagnosis.of_exporter(self.evidence, {name}, set(), is_slice)
            )
            message = f"{name} holds {due[name]} of this node's devices, but {self.source} names it on {counts[name]}"
            # An exporter that names one sharer names another at each scrape.
            firm = self.exporter_names_none or (
                shared and self.evidence.exporter_setting("KUBERNETES_VIRTUAL_GPUS") != "true"
            )
            results.append(
                Followed(None, frozenset({name}), broken=Break(self.link, "missing", message, remedy, firm=firm))
            )
        return results


def follow(evidence: Evidence) -> list[Followed]:
    chain = Chain(evidence)
    return (
        chain.from_specs()
        if isinstance(evidence.host, Gap) or evidence.gpus is None
        else chain.from_node(evidence.gpus, evidence.host["kubelet"])
    )
