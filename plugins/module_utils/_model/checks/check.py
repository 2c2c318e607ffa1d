"""The result of one check."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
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
    # The namespace that it is about, for a check of one tenant or team.
    namespace: str | None = None
    # The Kubernetes object that it is about, by its title.
    object: str | None = None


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
    namespace: str | None
    object: str | None


def of_namespace(check: Check, namespace: str) -> Check:
    """The check as one about that namespace, whose name then starts the message."""
    return replace(check, message=f"{namespace}: {check.message}", namespace=namespace)


def is_finding(check: CheckEntry) -> bool:
    """Whether something is wrong, and not only as the result of another finding."""
    return check["status"] not in ("pass", "skipped") and not check["behind"]


def released_namespace(check_id: AnyCheckId, message: str) -> str | None:
    """The tenant of a check that release 0.1.0 stored, which has it only at the start of the message."""
    found = NAMESPACE_FIRST.match(message)
    return found[1] if found and area_of(check_id) == "tenant" else None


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
        "namespace": check.namespace,
        "object": check.object,
    }
