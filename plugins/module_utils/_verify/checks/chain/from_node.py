"""The chains of a node whose GPUs were read. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...._model import allocators
from ...._model.checks.registry import CheckId
from ...._model.kube.objects import full_name, is_running, requested_gpus
from ...._model.metrics.scrape import DeviceKey
from ...._model.node.evidence import KubeletState
from ...._model.node.gpus import Gpu, GpuProcess
from ...model import Attribution, Evidence
from .. import diagnosis
from .links import (
    KUBELET,
    UNKNOWN_ALLOCATOR,
    Break,
    Device,
    Followed,
    devices,
    pods_text,
    process_name,
)
from .metrics import Metrics


class FromNode:
    """The whole chains of a node whose GPUs were read."""

    def __init__(self, evidence: Evidence, gpus: list[Gpu], kubelet: KubeletState) -> None:
        self.evidence = evidence
        self.metrics = Metrics(evidence)
        self.pods = self.metrics.pods
        self.kubelet_error = kubelet["error"]
        self.grants = self.metrics.grants
        self.devices = devices(evidence)
        self.mps_daemons = {pod["metadata"]["uid"] for pod in evidence.pods if allocators.of_pod(pod) is allocators.MPS}
        self.failed_gpus = {str(gpu["index"]) for gpu in gpus if gpu["error"]}
        self.uuid_of = {name: device.uuid for device in self.devices for name in device.ids}
        # The pods of each device, by its UUID.
        self.holders: dict[str | None, set[str]] = defaultdict(set)
        for pod, name, __ in self.grants:
            if name and name in self.uuid_of:
                self.holders[self.uuid_of[name]].add(pod)
        # The pods of each series. Compute instances share that of their GPU instance.
        self.sharers: dict[DeviceKey, set[str]] = defaultdict(set)
        for device in self.devices:
            self.sharers[device.key] |= self.holders[device.uuid]

    def _strays(self) -> Iterator[tuple[str, Break]]:
        """The pods whose allocation leads to no device."""
        for name, given, __ in self.grants:
            if given and given not in self.uuid_of:
                message = f"kubelet gave {given} to {name}, and {self.evidence.tool} has no such device to use"
                yield name, Break(KUBELET, "wrong", message, "The device was lost or repartitioned. Delete the pod.")
        allocated = {grant.pod for grant in self.grants} | self.metrics.observers
        remedy = "Delete the pod." if self.evidence.own_plugin else UNKNOWN_ALLOCATOR
        for pod in self.evidence.pods:
            if requested_gpus(pod) and is_running(pod) and full_name(pod) not in allocated:
                message = f"{full_name(pod)} asks for a GPU, and the kubelet's checkpoint has none for it"
                yield full_name(pod), Break(KUBELET, "unknown", message, remedy)

    def _is_mps_server(self, process: GpuProcess) -> bool:
        """It holds the GPU for its clients. GKE runs it outside any pod."""
        if not process_name(process).startswith(allocators.MPS_PROCESS):
            return False
        return process["pod_uid"] in self.mps_daemons or process["pod_uid"] not in self.pods

    def _process_break(self, device: Device) -> Break | None:
        if device.processes is None:
            message = f"{self.evidence.tool} does not list the processes of {device.label}"
            remedy = "Waive this check if the device or its driver cannot list them."
            return Break(KUBELET, "unknown", message, remedy, persistent=True)
        holders = self.holders[device.uuid]
        processes = [process for process in device.processes if not self._is_mps_server(process)]
        for process in processes:
            pod = self.pods.get(process["pod_uid"])
            if pod and pod not in holders | self.metrics.observers:
                message = f"{pod} runs on {device.label}, which the kubelet gave to {pods_text(holders)}"
                holds_another = any(pod in pods for pods in self.holders.values())
                return Break(KUBELET, "wrong", message, diagnosis.of_intruder(self.evidence, holds_another))
        for process in processes:
            if process["pod_uid"] not in self.pods:
                name = f"process {process['pid']} ({process_name(process)})"
                remedy = "Look at that process on the node: its GPU use is attributed to the wrong pod, or to none."
                return Break(KUBELET, "unknown", f"{name} runs on {device.label}, and is in no live pod", remedy)
        return None

    def _first_break(self, device: Device) -> Break | None:
        if device.gpu in self.failed_gpus:
            message = f"{device.label} could not be read"
            return Break(KUBELET, "unknown", message, persistent=True, behind="gpu.responds")
        if self.kubelet_error:
            remedy = "Restart the kubelet on a drained node."
            return Break(KUBELET, "unknown", self.kubelet_error, remedy, persistent=True)
        if device.uuid in self.metrics.shared_out:
            return self._process_break(device)
        return (
            self._process_break(device)
            or self.metrics.exporter_break(device, self.sharers[device.key])
            or self.metrics.prometheus_break(device)
        )

    def _attribution(self, device: Device) -> Attribution:
        if not self.holders[device.uuid]:
            return "idle"
        if device.uuid in self.metrics.shared_out or any(map(self._is_mps_server, device.processes or [])):
            return "shared"
        return "exact" if len(self.sharers[device.key]) == 1 else "shared"

    def follow(self) -> Iterator[Followed]:
        if not self.kubelet_error:
            behind: CheckId | None = "gpu.responds" if self.failed_gpus else None
            for pod, stray in self._strays():
                yield Followed(None, frozenset({pod}), broken=replace(stray, behind=behind))
        for device in self.devices:
            if self.metrics.is_unfollowed(device):
                yield Followed(device)
            else:
                holders = frozenset(self.holders[device.uuid])
                is_exported = device.uuid not in self.metrics.shared_out
                yield Followed(device, holders, self._attribution(device), self._first_break(device), is_exported)
