"""What NVIDIA's DRA driver offers on a node, and the claims that waste it. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.text import listed
from ..._base.types import Json
from ..._model import dra
from ..._model.checks.check import Check
from ..._model.dra import NodeDra, Offered
from ..._model.kube import pod_claims
from ..._model.kube.objects import allocatable_gpus, full_name, is_ready, is_running
from ..._model.names import PROBE_PREFIX
from ..model import Evidence, Gap

READ_LOG = "Read the log of the DRA plugin on this node."
RESTART = "Restart the DRA plugin on this node: it reads the GPUs only when it starts."
TAINTED = "Fix the GPU's fault, and restart the DRA plugin on this node: it keeps a taint until then."
KEEP_ONE = (
    "Remove either the device plugin or the DRA plugin from this node. Until then, two pods can be given one GPU."
)
FREE = "Delete a claim that is not needed. For a pod that has not started, find out what it waits for."


def is_in_use(evidence: Evidence) -> bool:
    """Whether DRA gives out GPUs here, or is meant to."""
    state = evidence.dra_state
    if state:
        return bool(state["devices"]) or any(map(dra.runs_plugin, evidence.pods))
    return any(dra.runs_plugin(pod) or pod_claims.has_any(pod) for pod in evidence.pods)


def _title(device: Offered) -> str:
    return f"{device['name']} ({device['uuid']})" if device["uuid"] else device["name"]


def _present_and_offered(evidence: Evidence, devices: list[Offered]) -> tuple[set[str], set[str], str] | None:
    """The UUIDs that the node has, those in the slices, and who tells of the first."""
    is_dynamic = not all(device["uuid"] for device in devices)
    if evidence.gpus is not None and not is_dynamic:
        whole = (gpu["uuid"] for gpu in evidence.gpus if gpu["mig_mode"] != "enabled")
        parts = (part["uuid"] for gpu in evidence.gpus for part in gpu["mig_devices"])
        present = set(filter(None, (*whole, *parts)))
        return present, {device["uuid"] for device in devices if device["uuid"]}, "NVML"
    cards = set(filter(None, (device["parent"] or device["uuid"] for device in devices)))
    if evidence.gpus is not None:
        return {gpu["uuid"] for gpu in evidence.gpus if gpu["uuid"]}, cards, "NVML"
    return ({uuid for uuid, __ in evidence.exported}, cards, "the exporter") if evidence.exported else None


def _of_slices(evidence: Evidence, state: NodeDra) -> Check:
    devices = [device for device in state["devices"] if device["type"] != dra.PASSED_THROUGH]
    offers = f"the node offers {len(devices)} devices by DRA"
    if not state["devices"] or not state["complete"]:
        lack = "some of its ResourceSlices are missing" if state["devices"] else "it has no ResourceSlice"
        return evidence.check("plugin.allocatable", "fail", f"the node allocates its GPUs by DRA, and {lack}", READ_LOG)
    if tainted := [f"{_title(device)} has the taint {device['taints'][0]}" for device in devices if device["taints"]]:
        return evidence.check("plugin.allocatable", "fail", f"{offers}, and {listed(tainted)}", TAINTED)
    compared = _present_and_offered(evidence, devices)
    if not compared:
        return evidence.check("plugin.allocatable", "skipped", f"{offers}, and its devices could not be counted")
    present, offered, source = compared
    differences = []
    if stale := sorted(offered - present):
        differences.append(f"{source} has no {listed(stale)}")
    if missing := sorted(present - offered):
        differences.append(f"it leaves out {listed(missing)}")
    if differences:
        return evidence.check("plugin.allocatable", "fail", f"{offers}, but {', and '.join(differences)}", RESTART)
    return evidence.check("plugin.allocatable", "pass", f"{offers}, and they match those of {source}")


def allocatable(evidence: Evidence) -> Check:
    # Its slices outlast it for a while.
    plugins = list(filter(dra.runs_plugin, evidence.pods))
    if plugins and not any(map(is_ready, plugins)):
        message = f"the DRA plugin {full_name(plugins[0])} is not ready, so no pod with a claim can start or end"
        return evidence.check("plugin.allocatable", "fail", message, READ_LOG)
    if state := evidence.dra_state:
        return _of_slices(evidence, state)
    return evidence.gap("plugin.allocatable", unread(evidence))


def unread(evidence: Evidence) -> Gap:
    return evidence.dra if isinstance(evidence.dra, Gap) else Gap("skipped", "the claims and slices were not read")


def _exclusive(evidence: Evidence, state: NodeDra) -> Check:
    advertised = allocatable_gpus(evidence.node)
    if not advertised:
        return evidence.check("plugin.exclusive", "pass", "only DRA offers the node's GPUs")
    resources = listed(f"{count} {name}" for name, count in sorted(advertised.items()))
    message = f"DRA offers {listed(map(_title, state['devices']), 8)}, and a device plugin offers {resources}"
    return evidence.check("plugin.exclusive", "fail", message, KEEP_ONE)


def _idle_holder(pod: Json) -> str:
    why = "whose running containers have no claim" if is_running(pod) else "which has not started"
    return f"{full_name(pod)}, {why}"


def _idle_claims(evidence: Evidence, state: NodeDra) -> Iterator[Check]:
    running = {pod["metadata"]["uid"] for pod in evidence.pods if is_running(pod) and pod_claims.is_in_use(pod)}
    others = {pod["metadata"]["uid"]: pod for pod in evidence.pods}
    held = [entry for entry in state["claimed"] if not entry["admin"] and f"/{PROBE_PREFIX}" not in entry["claim"]]
    idle: dict[str, list[str]] = {}
    for entry in held:
        if running.isdisjoint(entry["pod_uids"]):
            pods = [_idle_holder(others[uid]) for uid in entry["pod_uids"] if uid in others]
            title = f"{entry['claim']} (for {listed(pods)})" if pods else entry["claim"]
            idle.setdefault(title, []).append(entry["device"])
    if idle:
        claims = listed((f"{title} holds {listed(devices)}" for title, devices in sorted(idle.items())), 8)
        yield evidence.check("plugin.claims", "warn", f"no running pod uses these claims: {claims}", FREE)
    elif held:
        yield evidence.check("plugin.claims", "pass", f"running pods use all {len(held)} claimed devices")


def of_node(evidence: Evidence) -> Iterator[Check]:
    state = evidence.dra_state
    if state and state["devices"]:
        yield _exclusive(evidence, state)
    if state:
        yield from _idle_claims(evidence, state)
