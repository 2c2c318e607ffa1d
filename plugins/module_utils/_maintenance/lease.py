"""Holding slots of the ledger. A lease is short and is renewed, so a killed run's slot is soon free to adopt."""

from __future__ import annotations

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator

from .._base import clock
from .._base.errors import FleetError
from .._base.polling import attempts
from .._clients.kube.client import Client
from .._model.records.ledger_record import Ledger, live_slots
from . import ledger
from .budget import Answer, Run

RENEW_SECONDS = ledger.LEASE_SECONDS / 6
# A slot that is taken for longer than this belongs to a run that lives.
ADOPT_SECONDS = ledger.LEASE_SECONDS + 5
POLL_SECONDS = 2


def new_run(started: float | None = None) -> Run:
    """A run with a new id. A failure after `started` stops it."""
    return Run(uuid.uuid4().hex[:12], clock.now() if started is None else started)


def beat(client: Client, run: Run, slot: str | None = None) -> bool:
    """One renewal. False if there is nothing to renew. After an outage, the next one may still be in time."""
    try:
        return ledger.renew(client, slot, run)
    except FleetError:
        return True


@contextlib.contextmanager
def holding(client: Client, run: Run) -> Iterator[None]:
    """Renews the slots that the run takes inside the block, and frees them at its end."""
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(RENEW_SECONDS):
            beat(client, run)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        # They expire anyway, and this error would hide the block's own.
        with contextlib.suppress(FleetError):
            ledger.free(client, run)


def take(
    client: Client,
    slot: str,
    run: Run,
    seconds: float = ADOPT_SECONDS,
    decide: Callable[[Ledger], Answer] | None = None,
) -> Answer:
    """Waits until no other run has the slot and `decide`, which is given the ledger, has an answer."""

    def edit(entries: Ledger) -> Answer:
        if live_slots(entries, clock.now()).get(slot, run.id) != run.id:
            return Answer("waiting", "another run is working on it")
        answer = decide(entries) if decide else Answer("go")
        if answer.outcome == "go":
            entries["slots"][slot] = ledger.lease(run)
        return answer

    for wait in attempts(seconds, POLL_SECONDS, waiting_for=f"a maintenance slot for {slot}"):
        answer = ledger.update(client, edit)
        if answer.outcome != "waiting":
            break
        wait.update(answer.why)
    return answer


def require(client: Client, slot: str, run: Run) -> None:
    """Renews the slot just before a disruptive step, or fails: a run that stalled may have lost it."""
    if not ledger.renew(client, slot, run):
        raise FleetError(
            f"Another run has taken over {slot}, since this one could not renew its slot. "
            "Run again when that has ended."
        )
