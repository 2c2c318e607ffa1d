"""The changes since the baseline in a few lines, whatever the fleet's size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..._base.reports import printable
from ..._base.text import listed
from .document import Changes, FindingChange, NodeChange

LINE_LENGTH = 240
MOST_GROUPS = 3
MOST_PLACES = 3


def _joined(texts: list[str]) -> str:
    more = f"; and {len(texts) - MOST_GROUPS} more" if len(texts) > MOST_GROUPS else ""
    return "; ".join(texts[:MOST_GROUPS]) + more


def _grouped(pairs: Iterable[tuple[str, str | None]], link: str) -> str:
    """Each text once, with its places."""
    places: dict[str, dict[str | None, None]] = defaultdict(dict)
    for text, place in pairs:
        places[text][place] = None
    named = {text: listed(filter(None, own), MOST_PLACES) for text, own in places.items()}
    return _joined([f"{text}{link}{where}" if where else text for text, where in named.items()])


def _finding(entry: FindingChange) -> str:
    if entry["was"] and entry["status"] not in (None, "pass"):
        return f"{entry['id']} ({entry['was']}, now {entry['status']})"
    return entry["id"]


def _findings(entries: list[FindingChange]) -> str:
    return _grouped(((_finding(entry), entry["node"] or entry["pool"]) for entry in entries), " on ")


def _node(entry: NodeChange) -> str:
    if entry["change"] == "moved":
        return f"moved from {entry['before'] or 'no pool'} to {entry['after'] or 'no pool'}"
    return entry["change"]


def _parts(changes: Changes) -> Iterator[tuple[str, int, str]]:
    """The title, the count and the text of each line."""
    yield "New", len(changes["new"]), _findings(changes["new"])
    yield "Fixed", len(changes["fixed"]), _findings(changes["fixed"])
    yield "Status changed", len(changes["changed"]), _findings(changes["changed"])
    yield "Not checked this time", len(changes["not_checked"]), _findings(changes["not_checked"])
    yield "GPUs", len(changes["gpus"]), _joined([f"{gpu['node']}: {gpu['message']}" for gpu in changes["gpus"]])
    drivers = [(f"{entry['before']} to {entry['after']}", entry["node"]) for entry in changes["drivers"]]
    yield "Drivers", len(drivers), _grouped(drivers, " on ")
    nodes = [(_node(entry), entry["node"]) for entry in changes["nodes"]]
    yield "Nodes", len(nodes), _grouped(nodes, ": ")


def of(changes: Changes) -> list[str]:
    parts = [f"{title} ({count}): {text}" for title, count, text in _parts(changes) if count]
    since = f"Since the baseline of {printable(changes['baseline']['time'], 40)}:"
    heading = since if parts else f"{since} no change."
    return [heading, *(f"  {printable(line, LINE_LENGTH)}" for line in (*parts, *changes["notes"]))]
