"""A short CUDA or ROCm load on a node in maintenance. NVML alone passes on a node where every job would fail."""

from __future__ import annotations

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.types import Json
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._model.kube.pod_trouble import trouble_of
from .._model.names import SYSTEM_NAMESPACE
from .._verify.model import Evidence
from .._verify.probes import claims, load_container
from .._verify.probes.probe_pods import CORDON, NO_AMD_PROBE, ProbePods, can_probe, pod_for
from .inconclusive import Inconclusive

LOAD_SECONDS = 3


def _await_end(pods: ProbePods, name: str, patience: int) -> Json | None:
    pod = None
    for __ in attempts(patience, waiting_for=f"the probe pod {name} to finish"):
        pod = pods.get(name)
        if not pod or pod["status"].get("phase") in ("Succeeded", "Failed"):
            break
    return pod


def obstacle(fleet: Fleet, evidence: Evidence) -> str | None:
    """A warning, where no probe can run."""
    if not can_probe(evidence, fleet):
        return f"No probe ran on {evidence.name}, since {NO_AMD_PROBE}."
    if not claims.offered(evidence):
        return f"No CUDA probe ran on {evidence.name}, since it has no device plugin yet."
    return None


def run(client: Client, fleet: Fleet, evidence: Evidence) -> str:
    """Runs the load on the node. Returns what the node has shown, such as "runs CUDA"."""
    resource = min(claims.offered(evidence))
    load = load_container.choose(evidence, fleet, resource)
    patience = fleet.verification.probe_timeout

    def not_run(reason: str) -> Inconclusive:
        remedy = f"Check gpufleet_images.{load.image}, or raise the probe's timeout."
        return Inconclusive(f"The {load.stack} probe did not run on {evidence.name}: {reason}. {remedy}")

    with ProbePods(client, SYSTEM_NAMESPACE, patience + 60) as pods:
        spec = pod_for(evidence, fleet, resource, LOAD_SECONDS)
        try:
            name = pods.start({**spec, "tolerations": [*spec["tolerations"], CORDON]})
        except FleetError as error:
            remedy = "Allow it, or set gpufleet_upgrade_probe=false."
            raise Inconclusive(f"The {load.stack} probe was refused: {error}. {remedy}") from None
        pod = _await_end(pods, name, patience)
        if not pod:
            raise not_run("it was removed")
        phase = pod["status"].get("phase")
        if phase == "Succeeded" and (load is not load_container.OWN or load_container.has_checked_a_result(pod)):
            return load.proves
        trouble = trouble_of(pod, client.all_of("v1", "Event", SYSTEM_NAMESPACE))
    if phase == "Failed" and not load_container.lacks_program(pod):
        raise FleetError(f"{load.stack} does not run on {evidence.name}: {trouble or 'the probe failed'}.")
    if phase == "Succeeded":
        raise not_run("it ended without a checked result")
    state = "it has not ended" if phase == "Running" else "it is pending"
    raise not_run(trouble or state)
