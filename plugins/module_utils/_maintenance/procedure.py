"""The steps between a node's claim and its release. Each can be repeated, and each records its phase on the node."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube import agent, pod_exec
from .._model import work
from .._model.kube.objects import is_ready
from .._model.records import maintenance_record
from .._verify.checks import xid_checks
from . import (
    budget,
    cuda_probe,
    dra_plugin,
    drain,
    driver_pause,
    failure,
    gpu_clients,
    hardware,
    inspection,
    ledger,
    occupants,
    speed_check,
)
from .budget import Answer
from .results import StepResult, result
from .turn import Turn

REBOOT = [
    *agent.ON_NODE,
    *("systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "--unit=gpufleet-reboot"),
    *("systemctl", "reboot"),
]
STOP_LOAD = [*agent.ON_NODE, "systemctl", "stop", "gpufleet-load"]


class Interrupted(Exception):
    """The drain ends, and that is no fault of the node's."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


def require_ready(turn: Turn, node: Json) -> None:
    if is_ready(node):
        return
    if not turn.work.has_changed(node):
        raise Interrupted(Answer("skipped", work.NOT_READY))
    raise FleetError(
        f"{turn.name} is not Ready, so its maintenance cannot be finished. "
        f"Repair it, or leave it out with gpufleet_only_nodes or the annotation {maintenance_record.HOLD}."
    )


def require_curable(turn: Turn, node: Json) -> None:
    """An upgrade that could not give the node back must not cost its jobs. A user's own tasks may be the cure."""
    if not turn.work.is_upgrade or turn.work.has_changed(node):
        return
    if fault := inspection.incurable_fault(turn.client, turn.fleet, node):
        why = f"it fails {fault.id}, which no upgrade cures: {fault.message}. {fault.remedy}"
        raise Interrupted(Answer("skipped", why))


def half_changed(turn: Turn, why: str) -> FleetError:
    return FleetError(f"{turn.name} is only partly changed, and its maintenance cannot go on: {why}.")


def _keep_cordoned(turn: Turn, node: Json) -> Json | None:
    """The patch that cordons the node, unless the drain must end here."""
    takes_over = turn.work.takes_over(node)
    if turn.work.is_shut_out(node) and not turn.work.has_changed(node):
        raise Interrupted(Answer("skipped", work.QUARANTINED))
    if maintenance_record.read(node) and not turn.work.owns(node) and not takes_over:
        raise Interrupted(Answer("skipped", turn.work.rival(node)))
    if not turn.work.has_changed(node):
        if work.is_held(node):
            raise Interrupted(Answer("skipped", work.ON_HOLD))
        if stop := budget.halted(ledger.read(turn.client), turn.run):
            raise Interrupted(stop)
    require_ready(turn, node)
    if takes_over:
        return maintenance_record.take_over(node, turn.work.reason)
    return maintenance_record.cordon(node, turn.work.reason, named=turn.work.named)


def _look(turn: Turn) -> occupants.Occupants:
    """What is on the node, under its cordon. A wait can take hours, so the right to go on is checked each time."""
    turn.renew_slot()
    turn.client.update_node(turn.node(), partial(_keep_cordoned, turn))
    return turn.occupants()


def _note_evicted(turn: Turn, pods: list[str]) -> None:
    def patch(node: Json) -> Json | None:
        changes: maintenance_record.Changes = {"evicted": sorted({*maintenance_record.evicted_from(node), *pods})}
        if turn.work.is_repair and not maintenance_record.is_quarantined(node):
            # If the drain then fails, the evicted jobs must not come back to the failed GPU.
            changes["quarantine"] = maintenance_record.new_quarantine(node, turn.fleet.incidents.reason)
        return maintenance_record.advance(node, **changes)

    turn.client.update_node(turn.node(), patch)


def _wait_and_evict(turn: Turn) -> None:
    settings = turn.fleet.upgrade
    require_curable(turn, turn.node())
    for wait in attempts(settings.wait_for_jobs, 3, waiting_for=f"the jobs on {turn.name} to finish"):
        present = _look(turn)
        blockers = present.blockers(evict=False)
        if not blockers:
            break
        wait.update(f"still there: {listed(blockers)}")
    if busy := present.blockers(settings.evict):
        raise Interrupted(Answer("skipped", turn.busy_with(busy)))
    if settings.wait_for_jobs and present.blockers(evict=False):
        # A GPU may have failed during the wait.
        require_curable(turn, turn.node())
    look, note = partial(_look, turn), partial(_note_evicted, turn)
    drain.evict_all(turn.client, turn.name, look, note, settings.evict, settings.drain_timeout)


def _answers(turn: Turn, node: Json) -> bool:
    """Whether the node is Ready and its agent answers."""
    with contextlib.suppress(FleetError):
        pod = agent.require(turn.client, turn.name)
        return is_ready(node) and (agent.lacks_python(pod) or bool(agent.ask(turn.client, pod, "holders")))
    return False


def _await_answer(turn: Turn) -> None:
    for __ in attempts(turn.timeout, 2, waiting_for=f"{turn.name} to be Ready and its agent to answer"):
        if _answers(turn, turn.node()):
            return


def _stop_leftover_load(turn: Turn) -> None:
    """Ends the load of a run that was cut off, which would look like a job. If that fails, the drain still sees it."""
    node = turn.node()
    is_ours = turn.work.owns(node) or turn.work.takes_over(node)
    if is_ours and maintenance_record.may_be_under_load(node):
        with contextlib.suppress(FleetError):
            pod_exec.run(turn.client, agent.require(turn.client, turn.name), STOP_LOAD, seconds=agent.SECONDS)


def _cordoned_since(node: Json) -> int:
    noted = maintenance_record.read(node)
    return noted.get("since", 0) if noted else 0


def drained(turn: Turn, node: Json, evicted: list[str]) -> StepResult:
    text = f"evicted {listed(evicted)}" if evicted else "it is idle"
    return result("go", text, evicted=evicted, change_done=turn.work.is_change_done(node), since=_cordoned_since(node))


def empty(turn: Turn) -> StepResult:
    """Cordons and drains the node. One that must be skipped is given back, unless it is half changed."""
    if turn.fleet.agent and maintenance_record.phase_of(turn.node()) in ("changing", "reverting"):
        # The run that was cut off may have left it in a reboot.
        _await_answer(turn)
    _stop_leftover_load(turn)
    try:
        _wait_and_evict(turn)
    except Interrupted as interruption:
        node = turn.node()
        if turn.work.has_changed(node):
            raise half_changed(turn, interruption.answer.why) from None
        if not turn.work.owns(node):
            turn.free_slot()
            return result(*interruption.answer)
        turn.leave_as_found()
        outcome, why = interruption.answer
        if maintenance_record.is_touched(node):
            why += ". It stays cordoned"
        return result(outcome, why, evicted=maintenance_record.evicted_from(node))
    node = turn.node()
    if not turn.work.has_changed(node):
        node = turn.advance(phase="drained")
    return drained(turn, node, maintenance_record.evicted_from(node))


def _note_state(turn: Turn) -> None:
    """Records the fatal XIDs, the bad links, the GPUs' other faults and the speed.

    Only before the first change: no later try may excuse what an earlier one caused.
    """
    node = turn.node()
    if turn.work.has_changed(node):
        return
    evidence = inspection.read(turn.client, turn.fleet, node)
    if not maintenance_record.has_noted_xids(node, turn.work.key):
        xids = maintenance_record.note_xids(node, turn.work.key, xid_checks.fatal_ids(evidence))
        links, gpu_faults = inspection.link_faults(evidence), hardware.faults(evidence)
        turn.advance(xids=xids, links=links or None, gpu_faults=gpu_faults or None)
    if turn.probe:
        speed_check.note_before(turn, evidence)


def pause(turn: Turn, clients: bool) -> StepResult:
    """Begins the change. With `clients`, our plugin and exporter, or the DRA plugin, leave the node first."""
    _note_state(turn)
    turn.advance(paused=clients, phase="changing", touched=True, failure=None, checked=None, probe=turn.probe or None)
    warnings = dra_plugin.pause(turn) if clients else []
    holders = gpu_clients.await_release(turn.client, turn.name, turn.timeout) if clients else []
    if holders:
        turn.advance(bystanders=sorted(set(map(occupants.identity, holders))))
    return result("go", "it is ready for the change", holders=holders, warnings=warnings)


def reboot(turn: Turn) -> StepResult:
    """Reboots the node. Only a new boot id proves it, so the command's own fate does not matter."""
    earlier = maintenance_record.boot_id(turn.advance(touched=True, checked=None))
    with contextlib.suppress(pod_exec.OutcomeUnknown):
        finished = pod_exec.run(turn.client, agent.require(turn.client, turn.name), REBOOT, seconds=30)
        if finished.status:
            raise FleetError(f"{turn.name} refused to reboot: {finished.stderr.decode(errors='replace').strip()}")
    for __ in attempts(turn.timeout, 2, waiting_for=f"{turn.name} to come back from its reboot"):
        node = turn.node()
        if maintenance_record.boot_id(node) != earlier and _answers(turn, node):
            return result("go", "it has rebooted")
    raise FleetError(f"{turn.name} is not back {turn.timeout:.0f} s after its reboot. Look at the machine.")


def verify(turn: Turn) -> StepResult:
    """Ends the change, and checks the node with its plugin and exporter back."""
    dra_plugin.end_if_it_came_back(turn)
    turn.advance(paused=False, phase="changed", revision=turn.work.revision, checked=None)
    driver_pause.end_if_driver_runs(turn.client, turn.name)
    evidence = inspection.await_health(turn.client, turn.fleet, turn.name, turn.timeout)
    text, warnings = "it passes its checks", inspection.standing_faults(evidence)
    if turn.probe and turn.fleet.upgrade.probe:
        if why := cuda_probe.obstacle(turn.fleet, evidence):
            warnings.insert(0, why)
        else:
            text += f", and {cuda_probe.run(turn.client, turn.fleet, evidence)}"
        warnings += speed_check.check_after(turn, evidence)
    turn.advance(checked=turn.run.id)
    return result("go", text, warnings=warnings)


def revert(turn: Turn, cause: str, clients: bool) -> StepResult:
    """Readies the node for undoing the change. The roll-out is stopped first, since going back can take minutes."""
    if not failure.halt(turn, cause) or not turn.work.has_changed(turn.node()):
        return result("skipped", "it was not changed")
    if not _answers(turn, turn.node()):
        raise FleetError(f"{turn.name} does not answer.")
    if busy := replace(turn, scope="gpu").occupants().blockers(evict=False):
        raise FleetError(f"{turn.name} is busy with {listed(busy)}.")
    node = turn.advance(paused=clients, phase="reverting", failure=cause[: failure.LONGEST_CAUSE], checked=None)
    if clients:
        dra_plugin.pause(turn)
        gpu_clients.await_release(turn.client, turn.name, turn.timeout)
    return result("go", "it is ready for the rollback", since=_cordoned_since(node))
