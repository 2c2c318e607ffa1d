"""Measuring a node before and after a change. A driver that works, and is slower, fails as a broken one does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._base.errors import FleetError
from .._base.text import listed
from .._clients.kube import gpu_history
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._model.acceptance import slowdown
from .._model.acceptance.sample import ON_DEVICE
from .._model.acceptance.slowdown import Change
from .._model.node.load import Reference
from .._model.records import maintenance_record
from .._model.records.maintenance_record import NotedSpeed
from .._verify.checks import history_events, load_results
from .._verify.checks.load_results import Measurement
from .._verify.model import Evidence
from .._verify.probes import measurement
from .inconclusive import Inconclusive
from .turn import Turn

# A slower driver shows at once, so no GPU has to get hot.
LONGEST_LOAD = 10
NO_COMPARISON = "set gpufleet_upgrade_measure=false"

Measurer = Callable[[Client, Fleet, Evidence, int], Measurement]


class Comparison(NamedTuple):
    measured: Measurement
    # Empty where nothing could be compared.
    changes: list[Change]
    # Those beyond the tolerance.
    losses: list[Change]


def is_wanted(fleet: Fleet, evidence: Evidence) -> bool:
    return fleet.upgrade.probe and fleet.upgrade.measure and not evidence.is_amd


def _seconds(evidence: Evidence) -> int:
    return min(evidence.pool.acceptance["seconds"], LONGEST_LOAD)


def baseline(client: Client, fleet: Fleet, evidence: Evidence, measure: Measurer) -> Measurement:
    """The slower of two runs. It cannot be repeated later, so one lucky run must not set the bar."""
    first = measure(client, fleet, evidence, _seconds(evidence))
    if not first.samples:
        return first
    return load_results.combined(first, measure(client, fleet, evidence, _seconds(evidence)), best=False)


def compare(client: Client, fleet: Fleet, evidence: Evidence, before: list[Reference]) -> Comparison:
    """Measures a closed node, and once more if it is slower than `before`."""

    def measure() -> Measurement:
        return measurement.of_closed_node(client, fleet, evidence, _seconds(evidence))

    def judged(measured: Measurement) -> Comparison:
        changes = slowdown.changes(before, measured.samples)
        losses = [change for change in changes if change.loss > evidence.pool.acceptance["tolerance"]]
        return Comparison(measured, changes, losses)

    first = judged(measure())
    if not first.losses:
        return first
    return judged(load_results.combined(first.measured, measure(), best=True))


def note_before(turn: Turn, evidence: Evidence) -> None:
    """Records the node's speed. One whose driver does not work has none."""
    lacks_driver = evidence.answer is not None and not evidence.gpus
    if lacks_driver or not is_wanted(turn.fleet, evidence):
        return
    with turn.under_load():
        measured = baseline(turn.client, turn.fleet, evidence, measurement.of_closed_node)
    noted: NotedSpeed = {
        "references": slowdown.medians(measured.samples),
        "faulty": sorted(measured.faults),
        "gap": measured.gap,
    }
    turn.advance(speed=noted)


def _failure(evidence: Evidence, before: NotedSpeed, after: Comparison) -> FleetError | None:
    name, faults, gap = evidence.name, after.measured.faults, after.measured.gap
    if new_faults := [text for uuid, text in faults.items() if uuid not in before["faulty"]]:
        return FleetError(f"On {name}, {listed(new_faults, 3)}.")
    if faults:
        return Inconclusive(
            f"On {name}, {listed(faults.values(), 3)}. This also happened before the change, so have the GPU repaired."
        )
    if gap and not before["gap"]:
        return Inconclusive(
            f"The speed of {name} was not measured after its change: {gap}. Run again, or {NO_COMPARISON}."
        )
    # Copies also depend on the host, which a virtual machine shares.
    losses = [change for change in after.losses if change.measure in ON_DEVICE]
    if losses and not gap:
        return FleetError(f"The change made the GPUs of {name} slower, in two runs: {losses[0]}.")
    return None


def _add_to_history(turn: Turn, evidence: Evidence, measured: Measurement, passed: bool) -> list[str]:
    """Returns a warning where it cannot. That says nothing against the change."""
    findings = {uuid: [text] for uuid, text in measured.faults.items()}
    news = history_events.of_node(evidence, "upgrade", turn.run.id, measured.samples, findings, passed)
    try:
        gpu_history.add(turn.client, news)
    except FleetError as error:
        return [f"The results of {evidence.name} are not in its GPUs' history. {error}"]
    return []


def check_after(turn: Turn, evidence: Evidence) -> list[str]:
    """Fails a node that its change made slower, or that computes wrongly. Returns warnings."""
    before = maintenance_record.speed_before(evidence.node)
    if not before or not is_wanted(turn.fleet, evidence):
        return []
    after = compare(turn.client, turn.fleet, evidence, before["references"])
    failure = _failure(evidence, before, after)
    gap = before["gap"] or after.measured.gap
    warnings = _add_to_history(turn, evidence, after.measured, passed=not failure and not after.measured.gap)
    if failure:
        raise failure
    if gap or not after.changes:
        why = gap or "its layout or its power limit changed too"
        warnings.append(f"The speed of {evidence.name} before and after its change was not compared: {why}.")
    elif after.losses:
        warnings.append(f"The change of {evidence.name} may have slowed its {listed(after.losses)}.")
    return warnings
