"""Keeping other runs and new jobs off the nodes that teardown works on, with maintenance's lease and cordon."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .._base import clock
from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client
from .._model.kube.objects import annotations_of, holds_gpu, is_cordoned, is_leaving
from .._model.names import SYSTEM_NAMESPACE
from .._model.records import maintenance_record, operator_record
from .._model.records.ledger_record import Lease, Ledger, live_slots
from .._model.records.maintenance_record import HOLD
from . import lease, ledger
from .budget import Run

REASON = "teardown"


def _is_ours(node: Json) -> bool:
    """Whether the record is teardown's, and not that of a failed maintenance that a user gave the same name."""
    return maintenance_record.is_own_work(node, REASON) and not maintenance_record.is_touched(node)


def _has_older_note(node: Json) -> bool:
    """An earlier release noted teardown's cordon in the GPU Operator's record."""
    return bool(operator_record.read(node).get("cordoned"))


def is_left_cordoned(node: Json) -> bool:
    """Whether a teardown that was killed has left its cordon on the node."""
    return _is_ours(node) or _has_older_note(node)


def _cordon(node: Json) -> Json | None:
    if not _has_older_note(node):
        return maintenance_record.cordon(node, REASON)
    patch = maintenance_record.cordon(node, REASON, adopt=True) or {"metadata": {"annotations": {}}}
    patch["metadata"]["annotations"] |= operator_record.noted(node, cordoned=None)
    return patch


@dataclass(frozen=True)
class Guard:
    """Teardown's hold on its nodes."""

    client: Client
    # The holder of the nodes' slots. None where there is no ledger, and so no other run.
    run: Run | None = None

    @contextlib.contextmanager
    def cordoned(self, name: str) -> Iterator[None]:
        """Only inside this block does an idle node stay idle. A cordon that was there before it stays."""
        if self.run:
            lease.require(self.client, name, self.run)
        before = self.client.node(name)
        self.client.update_node(before, _cordon)

        def lift(node: Json) -> Json | None:
            return maintenance_record.lift(node) if _is_ours(node) or not is_cordoned(before) else None

        try:
            yield
        finally:
            self.client.update_node(self.client.node(name), lift)

    def lift_leftover(self, name: str) -> None:
        if is_left_cordoned(self.client.node(name)):
            with self.cordoned(name):
                pass


def _taken(entries: Ledger, names: Collection[str], whole_fleet: bool) -> dict[str, Lease]:
    """The live slots that are in the way. For the whole fleet that is all of them, since the ledger is deleted."""
    live = live_slots(entries, clock.now())
    return {name: entries["slots"][name] for name in sorted(live) if whole_fleet or name in names}


def _refusal(taken: Collection[str]) -> FleetError:
    return FleetError(f"A run is maintaining {listed(taken)}. Wait for that run to finish, or stop it.")


def await_other_runs(client: Client, names: Collection[str], whole_fleet: bool) -> None:
    """Refuses to go on while another run has one of the nodes.

    A maintenance is refused at once. Another teardown may have been killed, and gets time for its slots to expire.
    """
    for __ in attempts(lease.ADOPT_SECONDS, lease.POLL_SECONDS, waiting_for="another teardown to end"):
        taken = _taken(ledger.read(client), names, whole_fleet)
        if not taken:
            return
        if any(slot.get("reason") != REASON for slot in taken.values()):
            break
    raise _refusal(taken)


@contextlib.contextmanager
def holding(client: Client, names: Collection[str], whole_fleet: bool) -> Iterator[Guard]:
    """Takes the slots of all the nodes in one write, or none."""
    namespace = client.get(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}")
    if not names or not namespace or is_leaving(namespace):
        yield Guard(client)
        return
    run = lease.new_run()

    def take(entries: Ledger) -> None:
        taken = [name for name, slot in _taken(entries, names, whole_fleet).items() if slot["run"] != run.id]
        if taken:
            raise _refusal(taken)
        for name in names:
            entries["slots"][name] = {**ledger.lease(run), "reason": REASON}

    with lease.holding(client, run):
        ledger.update(client, take)
        yield Guard(client, run)


def why_busy(node: Json, pods: list[Json]) -> str | None:
    """Why the node's GPUs and its runtime must stay as they are."""
    if any(map(holds_gpu, pods)):
        return "a pod holds a GPU"
    if HOLD in annotations_of(node):
        return f"the node has the annotation {HOLD}"
    return None
