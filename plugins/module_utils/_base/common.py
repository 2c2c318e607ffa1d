"""The names that the collection uses in a cluster, its error, and small helpers."""

from __future__ import annotations

import difflib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from . import clock

Json = dict[str, Any]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

SYSTEM_NAMESPACE = "gpufleet-system"
MONITORING_NAMESPACE = "gpufleet-monitoring"
MANAGED_BY = "app.kubernetes.io/managed-by"
APP = "app.kubernetes.io/name"
POOL = "gpufleet/pool"
SCOPE = "gpufleet/scope"
PAUSED = "gpufleet/paused"
OURS = {MANAGED_BY: "gpufleet"}
CONCURRENCY = 16
# Reading a node is mostly waiting for it.
READERS = 64


class FleetError(Exception):
    """A failure that the user can act on. Its text names the thing, the cause and the fix."""

    def returned(self) -> Json:
        """What a failed module returns beside the text."""
        return {}


def not_none(value: Item | None) -> Item:
    """For what the caller has made sure of. Ansible allows no assert in a plugin."""
    if value is None:
        raise TypeError("A value that must be set is None.")
    return value


def concurrently(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = CONCURRENCY) -> list[Outcome]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def attempts(seconds: float, pause: float = 1) -> Iterator[None]:
    """Yields at once, and again after each pause until the time is up."""
    deadline = clock.monotonic() + seconds
    yield
    while (left := deadline - clock.monotonic()) > 0:
        clock.sleep(min(pause, left))
        yield


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def listed(names: Iterable[object], most: int = 5) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def by_reason(reasons: dict[str, str]) -> str:
    """Nodes with the same reason share a sentence."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason.rstrip("."), []).append(name)
    rest = [name for names in list(groups.values())[3:] for name in names]
    return " ".join([*(f"{listed(names)}: {reason}." for reason, names in list(groups.items())[:3]), *([f"Also {listed(rest)}."] if rest else [])])


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {listed(choices, 20) or 'nothing'}."


def read_record(text: str | bytes, where: str) -> Json:
    """What an earlier run stored. A format from a later release is refused, so that nothing in it is lost."""
    try:
        record: Json = json.loads(text)
        version = record["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise FleetError(f"{where} is damaged. Restore it, or remove it.") from error
    if version != 1:
        raise FleetError(f"{where} has format {version}, which this release cannot read. Upgrade gpufleet.cluster.")
    return record


def write_record(record: Json) -> str:
    return json.dumps({**record, "format": 1}, sort_keys=True, separators=(",", ":"))
