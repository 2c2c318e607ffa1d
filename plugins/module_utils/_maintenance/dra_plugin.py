"""Taking NVIDIA's DRA plugin off a node for a change. It reads the GPUs only when it starts, and may hold them open.

No pod with a claim can end without it, so this comes after the drain. Its chart has no label for a pause, so a taint
keeps it away.
"""

from __future__ import annotations

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._model import dra
from .._model.kube.objects import controller_of, full_name, is_leaving, repelling_taints
from .._model.records import maintenance_record
from . import drain
from .turn import Turn


def _pods(turn: Turn) -> list[Json]:
    return [pod for pod in turn.client.pods_on(turn.name) if dra.runs_plugin(pod)]


def _why_it_would_stay_away(pod: Json, node: Json) -> str | None:
    if controller_of(pod).get("kind") != "DaemonSet":
        return "no DaemonSet would recreate it"
    if taints := repelling_taints(pod["spec"], node):
        return f"it does not tolerate the taint {taints[0]['key']}, and would not come back"
    return None


def _end(turn: Turn, pods: list[Json]) -> None:
    """Waits for these very pods. One that tolerates every taint is replaced at once."""
    uids = {pod["metadata"]["uid"] for pod in pods}
    for __ in attempts(turn.timeout, waiting_for=f"the DRA driver's pods to leave {turn.name}"):
        left = [pod for pod in _pods(turn) if pod["metadata"]["uid"] in uids]
        if not left:
            return
        refusals = [drain.evict(turn.client, pod) for pod in left if not is_leaving(pod)]
    why = next(filter(None, refusals), "look at its kubelet")
    raise FleetError(f"{listed(map(full_name, left))} has not left {turn.name} after {turn.timeout:.0f} s: {why}.")


def _movable(turn: Turn) -> tuple[list[Json], list[str]]:
    """The plugin's pods that may be ended, and a warning for each of the others."""
    movable, warnings = [], []
    for pod in _pods(turn):
        if why := _why_it_would_stay_away(pod, turn.node()):
            warnings.append(f"The DRA plugin {full_name(pod)} keeps running during the change, since {why}.")
        else:
            movable.append(pod)
    return movable, warnings


def pause(turn: Turn) -> list[str]:
    """Returns warnings. The pause ends with that of our own plugin and exporter."""
    pods, warnings = _movable(turn)
    if pods:
        turn.advance(dra_paused=True)
        _end(turn, pods)
    return warnings


def end_if_it_came_back(turn: Turn) -> None:
    """For the end of a change. A plugin that tolerates the pause has read the GPUs too early."""
    if not maintenance_record.has_paused_dra(turn.node()):
        return
    pods, __ = _movable(turn)
    if pods:
        _end(turn, pods)
