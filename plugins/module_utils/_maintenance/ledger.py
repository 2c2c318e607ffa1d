"""The slots of all runs, in one ConfigMap that is changed only by compare-and-swap."""

from __future__ import annotations

import copy
from collections.abc import Callable

from .._base import clock
from .._base.errors import FleetError
from .._base.types import Json, Outcome
from .._clients.kube.client import ApiError, Client, attempts_at_conflict
from .._model.names import OURS, SYSTEM_NAMESPACE
from .._model.records.ledger_record import CONFIG_MAPS, KEY, NAME
from .._model.records.versioned import read_record, write_record
from .budget import Run

LEASE_SECONDS = 30


def _read(client: Client) -> tuple[Json | None, Json]:
    stored = client.get(f"{CONFIG_MAPS}/{NAME}")
    if not stored:
        return None, {"slots": {}, "done": {}, "halt": None}
    return stored, read_record(stored.get("data", {}).get(KEY, ""), f"The ConfigMap {SYSTEM_NAMESPACE}/{NAME}")


def read(client: Client) -> Json:
    return _read(client)[1]


def update(client: Client, edit: Callable[[Json], Outcome]) -> Outcome:
    """`edit` changes the ledger in place. It is called again if another run wrote first."""
    for __ in attempts_at_conflict():
        stored, before = _read(client)
        ledger = copy.deepcopy(before)
        outcome = edit(ledger)
        if ledger == before:
            return outcome
        item = {**(stored or {"metadata": {"name": NAME, "labels": OURS}}), "data": {KEY: write_record(ledger)}}
        try:
            client.request(*(("PUT", f"{CONFIG_MAPS}/{NAME}") if stored else ("POST", CONFIG_MAPS)), item)
            return outcome
        except ApiError as error:
            if error.status == 404:
                raise FleetError(f"The namespace {SYSTEM_NAMESPACE} is missing. Run the site playbook first.") from None
            if error.status != 409:
                raise
    raise FleetError(f"The ConfigMap {SYSTEM_NAMESPACE}/{NAME} keeps changing under other runs. Run again.")


def lease(run: Run) -> Json:
    return {"run": run.id, "expires": round(clock.now()) + LEASE_SECONDS}


def slots_of(ledger: Json, run: Run) -> list[str]:
    """Also those that have expired, as long as no other run has adopted them."""
    return [name for name, slot in ledger["slots"].items() if slot["run"] == run.id]


def renew(client: Client, name: str | None, run: Run) -> bool:
    """Renews one slot, or with no name all of the run's. False if it holds none of them."""

    def edit(ledger: Json) -> bool:
        held = [slot for slot in slots_of(ledger, run) if name in (None, slot)]
        for slot in held:
            ledger["slots"][slot].update(lease(run))
        return bool(held)

    return update(client, edit)


def free(client: Client, run: Run) -> None:
    def edit(ledger: Json) -> None:
        for slot in slots_of(ledger, run):
            del ledger["slots"][slot]

    update(client, edit)


def halt(client: Client, name: str, run: Run) -> None:
    """Stops every run that is under way, since the work in this slot has failed. A run that lost the slot has no say."""

    def edit(ledger: Json) -> None:
        if name in slots_of(ledger, run):
            ledger["halt"] = {"run": run.id, "node": name, "time": clock.now()}

    update(client, edit)
