"""The caches of all nodes, through their agents. Every node is planned before one is changed."""

from __future__ import annotations

from collections import defaultdict

from ..._base.errors import FleetError
from ..._base.text import by_reason, listed
from ..._base.threads import READERS, concurrently
from ..._base.types import Json
from ..._clients.kube import agent, node_job
from ..._clients.kube.client import NODES, Client
from ..._clients.kube.readings import Readings
from ..._model.kube.objects import is_ready, name_of

PLAN_SECONDS = 60


def _ask(readings: Readings, name: str, wish: Json) -> Json:
    try:
        return readings.ask(name, "cache plan", wish, PLAN_SECONDS)
    except agent.NodeFailure as error:
        return {"failure": str(error)}
    except FleetError as error:
        return {"unread": str(error)}


def _line(name: str, wish: Json, result: Json) -> str:
    steps = [
        f"{verb} {', '.join(result[key])}"
        for key, verb in (("erased", "erase"), ("formatted", "format"))
        if result[key]
    ]
    if wish["state"] == "present":
        steps.append(
            f"{'update the folders of' if result['mounted'] and not result['formatted'] else 'mount'} {wish['path']}"
        )
    return f"{name}: {'; '.join(steps) or 'forget the cache'}"


def _refuse_shared_serials(plans: dict[str, Json]) -> None:
    """GCP gives every VM's local disks the same serial numbers."""
    holders = defaultdict(list)
    for name, entry in plans.items():
        for serial in entry.get("erased", []) if entry["wish"]["state"] == "present" else ():
            holders[serial].append(name)
    for serial, names in holders.items():
        if len(names) > 1:
            raise FleetError(
                f"{listed(names)} all have a disk {serial}, so none was erased. Take one node at a time, with"
                " gpufleet_only_nodes."
            )


def plan(readings: Readings, pools: list[Json]) -> dict[str, Json]:
    """By node, with its `wish`. A pool on which no node can have its cache is a wrong description."""
    wishes = {name: pool["cache"] for pool in pools if pool["cache"] for name in pool["nodes"]}
    ready = {name_of(node) for node in readings.client.each(NODES) if is_ready(node)} if wishes else set()

    def ask(name: str) -> Json:
        found = (
            _ask(readings, name, wishes[name])
            if name in ready and readings.reaches(name)
            else {"unread": "no agent runs there"}
        )
        return {**found, "wish": wishes[name]}

    plans = dict(zip(wishes, concurrently(ask, wishes, READERS), strict=True))
    for pool in pools:
        read = {name: plans[name] for name in pool["nodes"] if name in plans and "unread" not in plans[name]}
        if read and all("failure" in entry for entry in read.values()):
            raise FleetError(
                f"Pool {pool['name']}: no disk was changed."
                f" {by_reason({name: entry['failure'] for name, entry in read.items()})}"
            )
    _refuse_shared_serials(plans)
    return plans


def change(client: Client, plans: dict[str, Json], patience: float) -> dict[str, Json]:
    """The plans, with what came of them. One bad node does not stop the fleet: verify reports it. A removal must not pass unfinished."""

    def run(name: str) -> Json:
        return node_job.run(
            client,
            name,
            "cache",
            patience,
            wish=plans[name]["wish"],
            step="guard" if "failure" in plans[name] else "change",
        )

    due = [
        name
        for name, entry in plans.items()
        if entry.get("changed") or ("failure" in entry and entry["wish"]["state"] == "present")
    ]
    results, failures = node_job.on_each(due, run)
    if staying := {name: reason for name, reason in failures.items() if plans[name]["wish"]["state"] == "absent"}:
        raise FleetError(f"The cache could not be removed. {by_reason(staying)}")
    return {
        name: {**entry, **results.get(name, {}), **({"failure": failures[name]} if name in failures else {})}
        for name, entry in plans.items()
    }


def lines(plans: dict[str, Json]) -> list[str]:
    return [
        _line(name, entry["wish"], entry)
        for name, entry in plans.items()
        if entry.get("changed") and "failure" not in entry
    ]


def warnings(plans: dict[str, Json]) -> list[str]:
    notes = defaultdict(list)
    for name, entry in plans.items():
        for warning in entry.get("warnings", []):
            notes[warning].append(name)
    found = [f"{listed(names)}: {warning}" for warning, names in list(notes.items())[:10]]
    for key, text in (("unread", "The cache cannot be planned yet."), ("failure", "The cache is not as described.")):
        if reasons := {name: entry[key] for name, entry in plans.items() if key in entry}:
            found.append(f"{text} {by_reason(reasons)}")
    return found
