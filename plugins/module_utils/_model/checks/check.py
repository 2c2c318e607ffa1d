"""The result of one check."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NewType, TypedDict

from ..status import Status
from .registry import CheckId, area_of

# The id of one of the user's own checks, from gpufleet_checks.
OwnCheckId = NewType("OwnCheckId", str)
AnyCheckId = CheckId | OwnCheckId
NAMESPACE_FIRST = re.compile(r"([a-z0-9-]+): ")


@dataclass(frozen=True, slots=True)
class Check:
    """One finding or pass. verify.json and evidence.json hold its fields by name."""

    id: AnyCheckId
    status: Status
    message: str
    remedy: str | None = None
    pool: str | None = None
    node: str | None = None
    device: str | None = None
    # The id of the finding that keeps this check from being judged.
    behind: AnyCheckId | None = None
    waiver: str | None = None
    # The other devices that this finding speaks for.
    also: list[str] = field(default_factory=list)
    # In verify, the pods that a hardware fault affects.
    pods: list[str] = field(default_factory=list)


class CheckEntry(TypedDict):
    """The fields of a `Check`."""

    id: AnyCheckId
    status: Status
    message: str
    remedy: str | None
    pool: str | None
    node: str | None
    device: str | None
    behind: AnyCheckId | None
    waiver: str | None
    also: list[str]
    pods: list[str]


def namespace_of(check_id: AnyCheckId, message: str) -> str | None:
    """The namespace that a check is about. Stored reports have it only at the start of the message."""
    if area_of(check_id) != "tenant" and check_id != "attribution.namespace":
        return None
    found = NAMESPACE_FIRST.match(message)
    return found[1] if found else None


def as_entry(check: Check) -> CheckEntry:
    return {
        "id": check.id,
        "status": check.status,
        "message": check.message,
        "remedy": check.remedy,
        "pool": check.pool,
        "node": check.node,
        "device": check.device,
        "behind": check.behind,
        "waiver": check.waiver,
        "also": check.also,
        "pods": check.pods,
    }
