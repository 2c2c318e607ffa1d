"""The slots of all runs, in one ConfigMap that is changed only by compare-and-swap."""

from __future__ import annotations

import copy
from collections.abc import Callable

from .._base import clock
from .._base.errors import FleetError
from .._base.types import Item, Json
from .._clients.kube.client import ApiError, Client, attempts_at_conflict
from .._model.names import OURS, SYSTEM_NAMESPACE
from .._model.records import ledger_record
from .._model.records.ledger_record import CONFIG_MAPS, KEY, NAME, PATH, TITLE, Lease, Ledger
from .._model.records.versioned import write_record
from .budget import Run

LEASE_SECONDS = 30


def read(client: Client) -> Ledger:
    return ledger_record.read(client.get(PATH))


def _write(client: Client, config_map: Json | None, ledger: Ledger) -> None:
    """The server answers 409 if another run has written since `config_map` was read."""
    data = {KEY: write_record(ledger)}
    if config_map:
        client.request("PUT", PATH, {**config_map, "data": data})
    else:
        client.request("POST", CONFIG_MAPS, {"metadata": {"name": NAME, "labels": OURS}, "data": data})


def update(client: Client, edit: Callable[[Ledger], Item]) -> Item:
    """Returns what `edit` does, which changes the ledger in place. It is called again if another run wrote first."""
    for __ in attempts_at_conflict():
        config_map = client.get(PATH)
        before = ledger_record.read(config_map)
        ledger = copy.deepcopy(before)
        answer = edit(ledger)
        if ledger == before:
            return answer
        try:
            _write(client, config_map, ledger)
            return answer
        except ApiError as error:
            if error.status == 404:
                raise FleetError(f"The namespace {SYSTEM_NAMESPACE} is missing. Run the site playbook first.") from None
            if error.status != 409:
                raise
    raise FleetError(f"{TITLE} is being changed by other runs at the same time. Run again.")


def lease(run: Run) -> Lease:
    return {"run": run.id, "expires": round(clock.now()) + LEASE_SECONDS}


def slots_of(ledger: Ledger, run: Run) -> list[str]:
    """The run's slots, also those that have expired, as long as no other run has adopted them."""
    return [name for name, slot in ledger["slots"].items() if slot["run"] == run.id]


def renew(client: Client, name: str | None, run: Run) -> bool:
    """Renews one slot, or with no name all of the run's. False if it holds none of them."""

    def edit(ledger: Ledger) -> bool:
        held = [slot for slot in slots_of(ledger, run) if name in (None, slot)]
        for slot in held:
            ledger["slots"][slot].update(lease(run))
        return bool(held)

    return update(client, edit)


def free(client: Client, run: Run) -> None:
    def edit(ledger: Ledger) -> None:
        for slot in slots_of(ledger, run):
            del ledger["slots"][slot]

    update(client, edit)


def halt(client: Client, name: str, run: Run) -> None:
    """Stops every run that is under way, since the work in this slot has failed.

    A run that has lost the slot has no say.
    """

    def edit(ledger: Ledger) -> None:
        if name in slots_of(ledger, run):
            ledger["halt"] = {"run": run.id, "node": name, "time": clock.now()}

    update(client, edit)
