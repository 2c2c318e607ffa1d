"""What the history says of the GPUs that are in the nodes now: a rejected one is back, or one was swapped. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..._base.reports import printable
from ..._base.text import utc_minute, utc_second
from ..._model.checks import advice
from ..._model.checks.check import Check
from ..._model.kube.objects import is_cordoned
from ..._model.records import maintenance_record
from ..._model.records.gpu_history import LONGEST_FINDING, Event, History, is_accepted, is_rejection, machine_key
from ..model import Evidence, GpuPast, GpuRow, PastEvent
from . import inventory

UNTIL_ACCEPTED = advice.Advice("This finding clears only when the GPU passes the accept playbook.")
MOST_IN_REPORT = 5


class Index:
    """The history by GPU and by slot, so that a node costs the same in any fleet."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._keys: dict[str | None, set[str]] = defaultdict(set)
        # By node and PCI address, when each GPU was last seen there.
        self._seen: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for key, entry in history.items():
            # A machine has none.
            if not entry["uuid"]:
                continue
            self._keys[entry["uuid"]].add(key)
            for event in entry["events"]:
                if address := event.get("address"):
                    self._seen[event["node"], address.lower()][key] = event["time"]

    def _keys_of(self, gpu: GpuRow) -> set[str]:
        """There may be two, since a lost GPU does not tell its serial."""
        by_serial = {gpu["serial"]} if gpu["serial"] in self.history else set()
        return self._keys.get(gpu["uuid"], set()) | by_serial

    def events_of(self, gpu: GpuRow) -> list[Event]:
        return [event for key in sorted(self._keys_of(gpu)) for event in self.history[key]["events"]]

    def predecessor_of(self, gpu: GpuRow) -> tuple[int, str] | None:
        """When another GPU was last in this one's slot, and that GPU's key."""
        seen = self._seen.get((gpu["node"], (gpu["pci_bus_id"] or "").lower()), {})
        own = self._keys_of(gpu)
        return max(((time, key) for key, time in seen.items() if key not in own), default=None)


def _standing_rejection(events: list[Event]) -> Event | None:
    verdicts = [event for event in events if is_rejection(event) or is_accepted(event)]
    # Of two in one second, the one that was written later counts.
    last = max(reversed(verdicts), key=lambda event: event["time"], default=None)
    return last if last and is_rejection(last) else None


def _title(gpu: GpuRow) -> str:
    name = "a GPU" if gpu["index"] is None else f"GPU {gpu['index']}"
    return f"{name} ({gpu['serial'] or gpu['uuid']})"


def _what_happened(event: Event) -> str:
    if event["kind"] == "accept":
        return "was rejected by accept"
    return (
        "was marked for hardware service" if event.get("step") == "service" else "was in a machine that repair replaced"
    )


def _is_kept_out(evidence: Evidence) -> bool:
    node = evidence.node
    return is_cordoned(node) and (maintenance_record.is_rejected(node) or maintenance_record.is_quarantined(node))


def _returned(evidence: Evidence, title: str, events: list[Event], uuid: str | None) -> Iterator[Check]:
    rejection = _standing_rejection(events)
    # A node that is still out for this has a finding of its own.
    if not rejection or (rejection["node"] == evidence.name and _is_kept_out(evidence)):
        return
    why = printable("; ".join(rejection["findings"] or rejection.get("faults", [])), LONGEST_FINDING)
    message = (
        f"{title} {_what_happened(rejection)} in {rejection['node']} at {utc_minute(rejection['time'])},"
        f" and has not passed accept since: {why or 'no cause is recorded'}"
    )
    if is_cordoned(evidence.node):
        remedy = f"The GPU must pass accept before the node takes jobs. {advice.instruction('accept', evidence.name)}"
        yield evidence.check("gpu.history", "warn", message, remedy, uuid)
        return
    yield evidence.check("gpu.history", "fail", message, UNTIL_ACCEPTED, uuid)


def _swapped(evidence: Evidence, gpu: GpuRow, index: Index) -> Iterator[Check]:
    predecessor = index.predecessor_of(gpu)
    if not predecessor:
        return
    time, key = predecessor
    here = (event for event in index.events_of(gpu) if event["node"] == evidence.name)
    if any(is_accepted(event) and event["time"] >= time for event in here):
        return
    message = (
        f"{_title(gpu)} at {gpu['pci_bus_id']} was swapped in for {key}, last seen there at {utc_minute(time)}."
        " It has its own history, and has not passed accept here"
    )
    yield evidence.check("gpu.swapped", "warn", message, advice.instruction("accept", evidence.name), gpu["uuid"])


def _of_machine(evidence: Evidence, gpus: list[GpuRow], index: Index) -> Iterator[Check]:
    """A part that is no GPU. The machine's acceptances are in the histories of its GPUs."""
    machine = index.history.get(machine_key(evidence.node))
    if not machine:
        return
    events = (event for gpu in gpus for event in index.events_of(gpu))
    accepted = [event for event in events if is_accepted(event) and event["node"] == evidence.name]
    yield from _returned(evidence, "the machine", [*machine["events"], *accepted], None)


def _of_node(evidence: Evidence, index: Index) -> Iterator[Check]:
    gpus = [gpu for gpu in inventory.of_node(evidence, []) if gpu["uuid"]]
    for gpu in gpus:
        yield from _returned(evidence, _title(gpu), index.events_of(gpu), gpu["uuid"])
        yield from _swapped(evidence, gpu, index)
    if gpus:
        yield from _of_machine(evidence, gpus, index)


def of_fleet(nodes: list[Evidence], history: History) -> list[Check]:
    if not history:
        return []
    index = Index(history)
    findings = [finding for evidence in nodes for finding in _of_node(evidence, index)]
    if any(finding.id == "gpu.history" for finding in findings):
        return findings
    return [*findings, Check("gpu.history", "pass", "none of the GPUs that were read has an unresolved rejection")]


def _in_brief(event: Event) -> PastEvent:
    return {
        "time": utc_second(event["time"]),
        "kind": event["kind"],
        "step": event.get("step"),
        "outcome": event["outcome"],
        "node": event["node"],
        "findings": event["findings"] or event.get("faults", []),
    }


def _past(node: str, uuid: str, events: list[Event]) -> GpuPast:
    latest = sorted(events, key=lambda event: event["time"])[-MOST_IN_REPORT:]
    newest_first = list(map(_in_brief, reversed(latest)))
    return {"node": node, "uuid": uuid, "events": newest_first, "earlier": len(events) - len(latest)}


def latest_events(nodes: list[Evidence], history: History) -> list[GpuPast]:
    """What the report keeps of the history."""
    if not history:
        return []
    index = Index(history)
    gpus = (gpu for evidence in nodes for gpu in inventory.of_node(evidence, []))
    return [_past(gpu["node"], gpu["uuid"], events) for gpu in gpus if gpu["uuid"] and (events := index.events_of(gpu))]
