"""A node's document as plain text, to paste into a ticket. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from ...._base.reports import printable
from ...._base.tables import aligned
from ...._base.text import utc_second
from ...._model.node.support import FaultLines, KernelLines
from ...._model.records.gpu_history import Event
from ...._model.status import SEVERITIES
from .document import Card, ContainerState, Document, GpuPod, Sensors

LONGEST = 1000
MOST_PODS = 30
MOST_XIDS = 30
MEMORY_ERRORS = {
    "volatile_corrected": "ECC corrected, volatile",
    "volatile_uncorrected": "ECC uncorrected, volatile",
    "lifetime_corrected": "ECC corrected, lifetime",
    "lifetime_uncorrected": "ECC uncorrected, lifetime",
    "rows_after_corrected": "Remapped rows, correctable",
    "rows_after_uncorrected": "Remapped rows, uncorrectable",
    "remap_pending": "Remapping pending",
    "remap_failed": "Remapping failed",
    "retired_pages": "Retired pages",
    "sram_threshold_exceeded": "SRAM threshold exceeded",
}
STEPS = {
    "reset": "reset the GPU",
    "reboot": "rebooted the node",
    "replace": "replaced the machine",
    "service": "no step is left: the part needs service",
}
TESTS = {"accept": "acceptance test", "upgrade": "load test after an upgrade"}
OUTCOMES = {"passed": "passed", "failed": "failed", "unproven": "no verdict on this GPU"}
# A finding in the history may begin with its check's id.
CHECK_ID = re.compile(r"^\w+\.[\w.-]+: ")


def _text(value: object) -> str:
    """One line, so that nobody's words can pass for a line of ours."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else printable(str(value), LONGEST)


def _table(rows: Iterable[Iterable[object]]) -> list[str]:
    return aligned([map(_text, row) for row in rows])


def _known(values: Mapping[str, object]) -> list[tuple[str, object]]:
    return [(name, value) for name, value in values.items() if value is not None]


def _first(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more lines: see bundle.json"]


def _machine(document: Document) -> list[str]:
    machine = document["machine"]
    facts = {
        "Node": machine["node"],
        "Pool": machine["pool"],
        "Ready": machine["ready"],
        "Cordoned": machine["cordoned"],
        "Instance": machine["provider_id"],
        "Instance type": machine["instance_type"],
        "Zone": machine["zone"],
        "Physical host": machine["physical_host"],
        "System UUID": machine["system_uuid"],
        "Boot id": machine["boot_id"],
    }
    return _table(_known(facts))


def _quarantine(document: Document) -> list[str]:
    quarantine = document["quarantine"]
    if not quarantine:
        return []
    return _table([("Since", utc_second(quarantine["since"])), ("Reason", quarantine["reason"] or "none was given")])


def _findings(document: Document) -> list[str]:
    rows = [(check["status"], str(check["id"]), check["message"]) for check in document["findings"]]
    if document["rejection"]:
        rows.append(("fail", "accept", document["rejection"]))
    return _table(rows) or ["None in what was read."]


def _name(card: Card) -> str:
    return f"GPU {card['index']}" if card["index"] is not None else card["uuid"] or "A GPU that is not known"


def _happened(event: Event) -> str:
    """The outcome of a quarantine or a repair is left out: it is the part's, and would read as their own."""
    if "step" in event:
        return STEPS[event["step"]]
    if event["kind"] in TESTS:
        return f"{TESTS[event['kind']]}: {OUTCOMES[event['outcome']]}"
    return "taken out of service"


def _fault(event: Event) -> str:
    findings = [CHECK_ID.sub("", finding) for finding in event["findings"]]
    return "; ".join(findings or event.get("faults", []))


def _events(events: list[Event]) -> list[str]:
    if not events:
        return []
    rows = [(utc_second(event["time"]), event["node"], _happened(event), _fault(event)) for event in events]
    return _table([("TIME", "NODE", "EVENT", "FAULT"), *rows])


def _sensors(sensors: Sensors) -> list[tuple[str, object]]:
    def amount(value: float | None, unit: str) -> str | None:
        return None if value is None else f"{value:.0f} {unit}"

    slowdowns = sensors["slowdowns"]
    readings = {
        "Temperature": amount(sensors["temperature_c"], "C"),
        "Power": amount(sensors["power_w"], "W"),
        "Power limit": amount(sensors["power_limit_w"], "W"),
        "Slowed by": None if slowdowns is None else ", ".join(slowdowns) or "nothing",
    }
    return _known(readings)


def _card(card: Card) -> list[str]:
    identity = {
        "Model": card["model"],
        "Serial": card["serial"],
        "Part number": card["part_number"],
        "VBIOS": card["vbios"],
        "PCI address": card["pci_bus_id"],
        "UUID": card["uuid"],
    }
    counts = {MEMORY_ERRORS[key]: count for key, count in _known(card["memory_errors"])}
    ordered = [(title, counts[title]) for title in MEMORY_ERRORS.values() if title in counts]
    lines = _table([*identity.items(), *_sensors(card["sensors"]), *ordered])
    if card["history"]:
        lines += ["History", *(f"  {line}" for line in _events(card["history"]))]
    return lines


def _other_cards(cards: list[Card]) -> list[str]:
    if not cards:
        return []
    keys = ("index", "model", "serial", "part_number", "vbios", "pci_bus_id")
    header = ("GPU", "MODEL", "SERIAL", "PART NUMBER", "VBIOS", "PCI ADDRESS")
    return _table([header, *([card.get(key) for key in keys] for card in cards)])


def _xids(faults: list[FaultLines]) -> Iterator[str]:
    for fault in faults:
        first, last = fault["first"], fault["last"]
        yield f"{utc_second(first['time'])}  {_text(first['text'])}"
        if fault["count"] > 1:
            yield f"{utc_second(last['time'])}  {_text(last['text'])}  (the last of {fault['count']})"


def _tried(document: Document) -> list[str]:
    events = [(event, _name(card)) for card in document["gpus"] for event in card["history"]]
    events += [(event, event.get("part", "the machine")) for event in document["history"]]
    rows = [
        (utc_second(event["time"]), part, STEPS[event["step"]], ", ".join(event.get("faults", [])))
        for event, part in events
        if "step" in event
    ]
    return _table(sorted(rows)) or ["No repair is recorded."]


def _container(container: ContainerState) -> str:
    words = f"{container['name']}: {container['state']}"
    if container["exit_code"] is None:
        return words
    return f"{words}, exited with {container['exit_code']} at {container['ended']}"


def _pod(pod: GpuPod) -> tuple[str, ...]:
    gpus = ",".join(map(str, pod["gpus"])) or "unknown"
    if pod["on_failed_gpu"]:
        gpus += " (failed)"
    return pod["name"], pod["owner"] or "-", gpus, pod["state"], "; ".join(map(_container, pod["containers"]))


def _pods(pods: list[GpuPod]) -> list[str]:
    if not pods:
        return []
    return _first(_table([("POD", "OWNER", "GPU", "STATE", "CONTAINERS"), *map(_pod, pods)]), MOST_PODS)


def _needs_detail(card: Card) -> bool:
    """A GPU that was reset may pass now, and still be the one that the ticket is about."""
    has_failed = any(event["outcome"] == "failed" for event in card["history"])
    return card["status"] != "pass" or has_failed


def render(document: Document, of_azure: list[str]) -> str:
    sections = [("Machine", _machine(document)), ("Quarantine", _quarantine(document))]
    sections.append(("Findings", _findings(document)))
    worst_first = sorted(document["gpus"], key=lambda card: -SEVERITIES.index(card["status"]))
    for card in filter(_needs_detail, worst_first):
        state = card["status"] if card["present"] else "was in this node, and is not seen now"
        sections.append((f"{_text(_name(card))}: {state}", _card(card)))
    sections += [
        ("XIDs", _first(list(_xids(document["xids"])), MOST_XIDS)),
        ("What was tried", _tried(document)),
        ("The machine's history", _events(document["history"])),
        ("GPUs with no finding", _other_cards([card for card in document["gpus"] if not _needs_detail(card)])),
        ("Versions", _table(document["versions"].items())),
        ("Pods", _pods(document["pods"])),
        ("Azure", of_azure),
        ("Not read", list(map(_text, document["gaps"]))),
    ]
    paragraphs = ["\n  ".join([title, *lines]) for title, lines in sections if lines]
    heading = f"Support bundle of {document['machine']['node']}, taken {utc_second(document['time'])}"
    return "\n\n".join([heading, *paragraphs]) + "\n"


def kernel_log(kernel: KernelLines) -> str:
    lines = [f"{utc_second(line['time'])} {line['text']}\n" for line in kernel["lines"]]
    note = f"{kernel['left_out']} earlier lines are left out.\n" if kernel["left_out"] else ""
    return note + "".join(lines)
