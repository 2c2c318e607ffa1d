"""Whether a node may be taken out now. No I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from .._base.text import listed
from .._base.types import Json
from .._model.kube.objects import is_cordoned, is_ready, labels_of, name_of
from .._model.names import POOL
from .._model.records import maintenance_record
from .._model.records.ledger_record import Ledger, Outcome, live_slots

# Acceptance stops at the greater of these.
MOST_REJECTED = 5
MOST_REJECTED_SHARE = "20%"


@dataclass(frozen=True)
class Run:
    """One run of a playbook, as the ledger knows it."""

    id: str
    started: float


class Answer(NamedTuple):
    """The answer to a request for a slot."""

    outcome: Outcome
    why: str = ""


def allowance(max_unavailable: str, nodes: int) -> int:
    """How many nodes may be out at once. A percentage allows at least one."""
    if max_unavailable.endswith("%"):
        return max(nodes * int(max_unavailable[:-1]) // 100, 1)
    return int(max_unavailable)


def is_out(node: Json) -> bool:
    return is_cordoned(node) or not is_ready(node) or bool(maintenance_record.read(node))


def pool_slot(pool: str) -> str:
    """The slot of a run that has a cloud replace a whole pool's nodes."""
    return f"the pool {pool}"


def halted(ledger: Ledger, run: Run) -> Answer | None:
    """The answer for a run that a failure has stopped. A run that starts after the failure is the retry."""
    halt = ledger["halt"]
    if halt and (halt["run"] == run.id or halt["time"] > run.started):
        return Answer("stopped", f"the roll-out stopped, since {halt['node']} failed")
    return None


def too_many_rejected(nodes: list[Json]) -> Answer | None:
    """The answer for a node in service, once so many have failed acceptance that the test itself is in doubt."""
    rejected = [name_of(node) for node in nodes if maintenance_record.is_rejected(node)]
    if len(rejected) < max(MOST_REJECTED, allowance(MOST_REJECTED_SHARE, len(nodes))):
        return None
    return Answer(
        "skipped", f"{len(rejected)} nodes have failed acceptance, so no more nodes are tested: {listed(rejected)}"
    )


def decide(
    ledger: Ledger,
    nodes: list[Json],
    name: str,
    run: Run,
    work: str,
    max_unavailable: str,
    now: float,
    excused: Collection[str] = (),
) -> Answer:
    """`excused` are nodes that are out, and do not use the budget. Nor does another that is quarantined."""
    live = live_slots(ledger, now)
    done = ledger["done"].get(name)
    if stop := halted(ledger, run):
        return stop
    if live.get(name) == run.id:
        return Answer("go")
    if name in live:
        return Answer("waiting", "another run is working on this node")
    pool = next((labels_of(node).get(POOL, "") for node in nodes if name_of(node) == name), "")
    if live.get(pool_slot(pool), run.id) != run.id:
        return Answer("waiting", "another run is upgrading its pool")
    if done and done["work"] == work and done["run"] != run.id and done["time"] > run.started:
        return Answer("skipped", "another run has just maintained it")

    canary_is_back = any(entry["run"] == run.id for entry in ledger["done"].values())
    if not canary_is_back and run.id in live.values():
        return Answer("waiting", "the canary node is not back in service yet")

    allowed = allowance(max_unavailable, len(nodes))
    quarantined = {name_of(node) for node in nodes if maintenance_record.is_quarantined(node)} - {name}
    out = sorted({name_of(node) for node in nodes if is_out(node)}.difference(excused, quarantined) | set(live))
    # Work on a node that is out already costs no capacity.
    in_use = len(live) if name in out else len(out)
    if in_use < allowed:
        return Answer("go")
    spent = f"the maintenance budget of {allowed} is used up by {listed(out)}"
    if any(name_of(node) in out and maintenance_record.is_rejected(node) for node in nodes):
        spent += ". Repair or quarantine the nodes that failed acceptance, or raise gpufleet_upgrade_max_unavailable"
    return Answer("waiting" if live else "skipped", spent)
