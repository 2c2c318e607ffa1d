"""Which findings are new since the baseline, and which are fixed. No I/O.

A finding is its check, its place and, for hardware, its device. Its message and its pods do not count.
It is fixed only if this run has made the same check, and has not found it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..._model.checks.check import AnyCheckId, CheckEntry, is_finding
from ..._model.checks.registry import area_of
from ..._model.status import SEVERITIES, Status
from ..report.document import FindingChange
from ..team.aliases import WITHHELD
from .snapshot import TOOLS, Place, Snapshot

# Outside the area `gpu`, the checks whose device has the fault. Elsewhere it is only where the fault showed first.
OF_A_DEVICE = ("node.rdma", "node.conditions", "acceptance.gate")
# A lost GPU or a missing port can be named in one run, and not in the next.
MAY_LOSE_ITS_NAME = ("gpu.responds", "node.rdma")
# These write no pass. Each was made on a node where its witnesses pass.
WITNESSES: dict[AnyCheckId, tuple[AnyCheckId, ...]] = {
    "node.pool": ("node.ready",),
    "node.quarantine": ("node.ready",),
    "node.reachable": ("monitoring.exporter",),
    "gpu.responds": TOOLS,
    "plugin.sharing": (*TOOLS, "mig.layout"),
    "plugin.claims": ("plugin.exclusive",),
    "monitoring.restarts": ("monitoring.exporter",),
    "monitoring.samples": ("monitoring.exporter",),
    "monitoring.utilisation": ("monitoring.exporter",),
    "attribution.allocator": ("attribution.kubelet",),
}
# These are made of all nodes at once, and have one pass under this id for the pool or the fleet.
SHARED_PASS: dict[AnyCheckId, AnyCheckId] = {
    "driver.uniform": "driver.uniform",
    "gpu.uniform": "gpu.uniform",
    "gpu.history": "gpu.history",
    "gpu.swapped": "gpu.history",
}
# These compare a node with its pool's other nodes, and can pass for lack of them.
AMONG_PEERS = ("driver.uniform", "gpu.uniform", "gpu.nvlink", "node.rdma")


class Compared(NamedTuple):
    new: list[FindingChange]
    fixed: list[FindingChange]
    changed: list[FindingChange]
    not_checked: list[FindingChange]


def _is_judged(check: CheckEntry) -> bool:
    return check["status"] not in ("skipped", "unknown") and not check["behind"]


def _subjects(check: CheckEntry) -> set[str]:
    """The devices, or the object, that tell this finding from another at its place."""
    if check["object"]:
        return {check["object"]}
    if area_of(check["id"]) == "gpu" or check["id"] in OF_A_DEVICE:
        return set(filter(None, (check["device"], *check["also"])))
    return set()


def _counterparts(finding: CheckEntry, others: list[CheckEntry]) -> list[CheckEntry]:
    """The same finding among the other report's at that place."""

    def is_same(mine: set[str], theirs: set[str]) -> bool:
        if mine and theirs:
            return bool(mine & theirs)
        return mine == theirs or finding["id"] in MAY_LOSE_ITS_NAME

    return [other for other in others if is_same(_subjects(finding), _subjects(other))]


def _entry(check: CheckEntry, status: Status | None, was: Status | None, message: str) -> FindingChange:
    return {
        "id": check["id"],
        "status": status,
        "was": was,
        "pool": check["pool"],
        "node": check["node"],
        "device": check["device"],
        "message": message,
    }


class Comparison:
    def __init__(self, before: Snapshot, now: Snapshot) -> None:
        self.before = before
        self.now = now
        self.pools_in_part = {pool for node, pool in before.pools.items() if not now.covers(node, pool)}
        # Whether the baseline has teams that this run leaves out.
        self.has_other_teams = not now.scope.has_namespaces_of(before.scope)
        self.judged_in: set[tuple[AnyCheckId, str | None]] = {
            (check["id"], check["pool"]) for checks in now.checks.values() for check in checks if _is_judged(check)
        }
        self.judged = {check_id for check_id, __ in self.judged_in}

    def _is_in_scope(self, old: CheckEntry) -> bool:
        scope = self.now.scope
        if self.has_other_teams and area_of(old["id"]) == "attribution":
            return False
        if old["node"]:
            return self.now.covers(old["node"], old["pool"])
        if old["namespace"]:
            return scope.has_namespace(old["namespace"])
        return scope.has_whole_pool(old["pool"]) if old["pool"] else True

    def _sees_less(self, old: CheckEntry) -> bool:
        """Whether this run lacks a source with which the baseline may have found it."""
        node = old["node"]
        is_of_peers = old["id"] in AMONG_PEERS or (old["id"], old["status"]) == ("gpu.pcie", "warn")
        if is_of_peers and old["pool"] in self.pools_in_part:
            return True
        # A quarantine takes the place of the finding about a maintenance or a cordon.
        if old["id"] == "node.ready":
            return bool(self.now.of_node("node.quarantine", node))
        if area_of(old["id"]) in ("node", "monitoring"):
            return False
        return self.before.has_read(node) and not self.now.has_read(node)

    def _is_gpu_unread(self, old: CheckEntry) -> bool:
        """Whether its GPU is lost or missing. The node's other GPUs then pass without it."""
        node, uuids = old["node"], _subjects(old)
        if not node or area_of(old["id"]) != "gpu" or old["id"] == "gpu.count":
            return False
        lost = self.now.of_node("gpu.responds", node)
        if any(not check["device"] or check["device"] in uuids for check in lost):
            return True
        rows = self.now.gpus.get(node, [])
        if any(row["uuid"] in uuids and not row["model"] for row in rows) and self.now.has_read(node):
            # Only the kernel lists it.
            return True
        present = {row["uuid"] for row in rows if row["uuid"]}
        if uuids and uuids <= present:
            return False
        return len(present) < len(self.before.gpus.get(node, []))

    def _was_witnessed(self, old: CheckEntry) -> bool:
        """Whether a check that has left no entry at this place was made all the same."""
        check_id, node, pool = old["id"], old["node"], old["pool"]
        if not node:
            # It said that there were no nodes, or that none could be read.
            if check_id == "node.pool":
                return ("node.ready", pool) in self.judged_in if pool else "node.ready" in self.judged
            return check_id == "node.access" and "monitoring.exporter" in self.judged
        if shared := SHARED_PASS.get(check_id):
            was_made = shared in self.judged if shared == "gpu.history" else (shared, pool) in self.judged_in
            return was_made and node in self.now.gpus
        witnesses = [check for witness in WITNESSES.get(check_id, ()) for check in self.now.of_node(witness, node)]
        return bool(witnesses) and all(check["status"] == "pass" for check in witnesses)

    def _is_fixed(self, old: CheckEntry, place: Place) -> bool:
        if self._sees_less(old) or self._is_gpu_unread(old):
            return False
        checks = self.now.checks.get(place)
        if not checks:
            return self._was_witnessed(old)
        return all(_is_judged(check) for check in checks if not _subjects(check) or _subjects(check) & _subjects(old))

    def standing(self) -> Iterator[FindingChange]:
        """Today's findings that are new, or that had another status."""
        for place, checks in self.now.checks.items():
            earlier = list(filter(is_finding, self.before.checks.get(place, [])))
            for finding in filter(is_finding, checks):
                statuses = [old["status"] for old in _counterparts(finding, earlier)]
                if finding["status"] not in statuses:
                    yield _entry(finding, finding["status"], next(iter(statuses), None), finding["message"])

    def gone(self) -> Iterator[FindingChange]:
        """The baseline's findings that this run does not have."""
        for place, checks in self.before.checks.items():
            present = list(filter(is_finding, self.now.checks.get(place, [])))
            for old in filter(is_finding, checks):
                if self._is_in_scope(old) and not _counterparts(old, present):
                    message = WITHHELD if self.has_other_teams else old["message"]
                    yield _entry(old, "pass" if self._is_fixed(old, place) else None, old["status"], message)


def compare(before: Snapshot, now: Snapshot) -> Compared:
    """In each list the worst come first."""
    comparison = Comparison(before, now)
    standing = sorted(comparison.standing(), key=lambda entry: -SEVERITIES.index(entry["status"] or "pass"))
    gone = sorted(comparison.gone(), key=lambda entry: -SEVERITIES.index(entry["was"] or "pass"))
    return Compared(
        new=[entry for entry in standing if not entry["was"]],
        fixed=[entry for entry in gone if entry["status"]],
        changed=[entry for entry in standing if entry["was"]],
        not_checked=[entry for entry in gone if not entry["status"]],
    )
