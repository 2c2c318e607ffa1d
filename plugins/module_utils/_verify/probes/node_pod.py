"""One pod that has all of a node's GPUs, and runs to its end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.types import Json
from ..._clients.kube.client import Client, pod_path
from ..._description.description import Fleet
from ..._model.kube.pod_trouble import trouble_of
from ..._model.names import SYSTEM_NAMESPACE
from ..model import Evidence
from . import claims, load_container
from .probe_pods import ProbePods, spec_on, tolerating_our_cordon, unprivileged

# The end of a log has the results.
LOG_LINES = 20_000


class NotRun(FleetError):
    """The test did not run to its end, which says nothing about the node."""


class Ended(NamedTuple):
    exit_code: int
    log: str


def _with_all_gpus(container: Json, evidence: Evidence) -> Json:
    offered = claims.offered(evidence)
    if not offered:
        raise NotRun("the node offers no GPU")
    resources = container.get("resources", {})
    return {**container, "resources": {**resources, "limits": {**resources.get("limits", {}), **offered}}}


def _has_started(pod: Json) -> bool:
    return bool(pod["status"].get("phase") != "Pending")


def _await_end(pods: ProbePods, name: str, to_start: int, seconds: int) -> Json:
    def current() -> Json:
        if pod := pods.get(name):
            return pod
        raise NotRun("its pod was removed")

    if not any(_has_started(current()) for __ in attempts(to_start, waiting_for=f"the test pod {name} to start")):
        trouble = trouble_of(current(), pods.client.all_of("v1", "Event", SYSTEM_NAMESPACE))
        raise NotRun(trouble or f"its pod did not start in {to_start} s. Raise gpufleet_verify_probe_timeout")
    for __ in attempts(seconds, waiting_for=f"the test pod {name} to finish"):
        pod = current()
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            return pod
    raise NotRun(f"it did not end in {seconds} s")


def _ended(client: Client, pod: Json) -> Ended:
    state = load_container.state_of(pod).get("terminated")
    is_disrupted = any(entry["type"] == "DisruptionTarget" for entry in pod["status"].get("conditions", []))
    if not state or is_disrupted or state.get("reason") == "OOMKilled" or load_container.lacks_program(pod):
        raise NotRun(trouble_of(pod, []) or "its pod was ended")
    log = client.send("GET", f"{pod_path(pod)}/log", tailLines=LOG_LINES)
    return Ended(state["exitCode"], log.decode(errors="replace"))


def run(
    client: Client,
    fleet: Fleet,
    evidence: Evidence,
    container: Json,
    seconds: int,
    volumes: Sequence[Json] = (),
    as_root: bool = False,
) -> Ended:
    """Runs the container, also under our cordon, and removes its pod. `seconds` count from its start."""
    to_start = fleet.verification.probe_timeout
    spec = spec_on(evidence, _with_all_gpus(container, evidence), {} if as_root else unprivileged(evidence))
    spec = {**tolerating_our_cordon(spec, evidence.node), "volumes": list(volumes)}
    try:
        with ProbePods(client, SYSTEM_NAMESPACE, to_start + seconds + 60) as pods:
            return _ended(client, _await_end(pods, pods.start(spec), to_start, seconds))
    except FleetError as error:
        raise NotRun(str(error).rstrip(".")) from None
