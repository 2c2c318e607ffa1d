"""A short CUDA or ROCm load on a node in maintenance. NVML alone passes on a node where every job would fail."""

from __future__ import annotations

from .._common import SYSTEM_NAMESPACE, FleetError, Json, attempts
from .._fleet.description import Fleet
from .._kube.client import Client
from .._kube.objects import allocatable_gpus
from .._kube.pod_trouble import trouble_of
from .._verify.model import Evidence
from .._verify.probe_pods import ProbePods, pod_for

LOAD_SECONDS = 3
OUR_CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}


class NotRun(FleetError):
    """This says nothing against the change."""

    def returned(self) -> Json:
        return {"keep_change": True}


def run(client: Client, fleet: Fleet, evidence: Evidence) -> None:
    stack, image = ("ROCm", "amd_probe") if evidence.is_amd else ("CUDA", "probe")
    patience = fleet.verification.probe_timeout
    with ProbePods(client, SYSTEM_NAMESPACE, patience + 60) as pods:
        spec = pod_for(evidence, fleet, min(allocatable_gpus(evidence.node)), LOAD_SECONDS)
        try:
            name = pods.start({**spec, "tolerations": [*spec["tolerations"], OUR_CORDON]})
        except FleetError as error:
            raise NotRun(f"The {stack} probe was refused: {error}. Allow it, or set gpufleet_upgrade_probe=false.") from None
        for __ in attempts(patience):
            pod = pods.get(name)
            phase = pod and pod["status"].get("phase")
            if phase == "Succeeded":
                return
            if phase in (None, "Failed"):
                break
        trouble = trouble_of(pod, client.all_of("v1", "Event", SYSTEM_NAMESPACE)) if pod else "it was removed"
    if phase == "Failed":
        raise FleetError(f"{stack} does not run on {evidence.name}: {trouble or 'the probe failed'}.")
    raise NotRun(
        f"The {stack} probe did not run on {evidence.name}: {trouble or 'it is pending'}. Check gpufleet_images.{image}, or raise the probe's timeout."
    )
