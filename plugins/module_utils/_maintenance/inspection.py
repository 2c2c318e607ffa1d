"""The checks that a node must pass before it is given back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.checks.check import Check
from .._model.checks.registry import CheckId
from .._model.kube.objects import is_leaving, is_ready, labels_of, name_of
from .._model.names import POOL
from .._model.records import maintenance_record
from .._model.status import BAD
from .._plan import survey
from .._verify.checks import (
    causes,
    exporter_checks,
    judge,
    node_checks,
    pcie_checks,
    plugin_checks,
    rdma_checks,
    xid_checks,
)
from .._verify.checks.waivers import apply_waivers
from .._verify.model import Evidence
from .._verify.read.access import Access
from .._verify.read.evidence import Reader
from . import gpu_clients, hardware
from .inconclusive import Inconclusive

VERSION_CHECKS: tuple[CheckId, ...] = ("driver.version",)


class Inspection(NamedTuple):
    evidence: Evidence
    # The causes come before what follows from them.
    problems: list[Check]
    # All that were made, with no waiver applied.
    checks: list[Check]


def _stays_behind_gate(evidence: Evidence) -> bool:
    """Whether a node in maintenance has failed its test of itself. It offers no GPU, and no change is to blame.

    A test that could not run is not excused, since a broken driver looks like that.
    """
    gate = evidence.answer.get("gate") if evidence.answer else None
    if not gate or gate["opened"] or not gate["test"]:
        return False
    return gate["test"]["outcome"] == "failed" and bool(maintenance_record.read(evidence.node))


def _checks(evidence: Evidence, parts: set[str], earlier_xids: list[str]) -> Iterator[Check]:
    if not is_ready(evidence.node):
        yield node_checks.readiness(evidence)
        return
    yield from judge.machine(evidence, earlier_xids)
    # During a first run of site, the plugin and the exporter are not installed yet.
    if "plugin" in parts and not _stays_behind_gate(evidence):
        yield plugin_checks.allocatable(evidence)
    if "exporter" in parts:
        yield exporter_checks.exporter(evidence)


def _reader(client: Client, fleet: Fleet, node: Json) -> Callable[[], Evidence]:
    """A function that reads the node's evidence afresh."""
    name, pool_name = name_of(node), labels_of(node).get(POOL, "")
    pool = next((pool for pool in fleet.pools if pool.name == pool_name), Pool(pool_name, {}))
    reader = Reader(client, fleet, survey.read_fleet_record(client, fleet), Access())

    def fresh() -> Evidence:
        found = reader.nodes({name: pool})
        if not found or is_leaving(found[0].node):
            raise FleetError(f"{name} has left the cluster.")
        return found[0]

    return fresh


def read(client: Client, fleet: Fleet, node: Json) -> Evidence:
    return _reader(client, fleet, node)()


def read_pool(client: Client, fleet: Fleet, pool: Pool, names: list[str]) -> list[Evidence]:
    if not names:
        return []
    return Reader(client, fleet, survey.read_fleet_record(client, fleet), Access()).nodes(dict.fromkeys(names, pool))


def _place(check: Check) -> str:
    return f"{check.id} {check.device or ''}".strip()


def _bad_links(evidence: Evidence) -> list[Check]:
    return [check for check in (*pcie_checks.of_node(evidence), *rdma_checks.of_node(evidence)) if check.status in BAD]


def link_faults(evidence: Evidence) -> list[str]:
    """The PCIe links and RDMA ports that fail their checks. They slow a node, and do not stop it from serving."""
    return sorted(map(_place, _bad_links(evidence)))


def standing_faults(evidence: Evidence) -> list[str]:
    """Warnings of the faults that the change was not blamed for, and for which verify still fails the node."""
    earlier = maintenance_record.earlier_link_faults(evidence.node)
    failures = [check for check in xid_checks.of_node(evidence) if check.status == "fail"]
    failures += [check for check in _bad_links(evidence) if _place(check) in earlier]
    return [f"On {evidence.name}, {check.message}. {check.remedy}" for check in failures]


def _waived(fleet: Fleet, checks: list[Check]) -> list[Check]:
    return apply_waivers(checks, fleet.verification.waivers, datetime.now(UTC).date())


def incurable_fault(client: Client, fleet: Fleet, node: Json) -> Check | None:
    """A fault for which the node would fail its checks after any upgrade."""
    return hardware.incurable(_waived(fleet, judge.machine(read(client, fleet, node))))


def causes_among(problems: list[Check]) -> list[Check]:
    return [check for check in problems if not check.behind] or problems


def _await(
    client: Client,
    fleet: Fleet,
    node: Json,
    seconds: float,
    judged: Callable[[Evidence], Iterator[Check]],
    hopeless: Collection[CheckId] = (),
) -> Inspection:
    """Waits until the node has no problem, or only failures of the `hopeless` checks."""
    fresh = _reader(client, fleet, node)
    for wait in attempts(seconds, waiting_for=f"{name_of(node)} to pass its checks"):
        evidence = fresh()
        checks = causes.collapse(list(judged(evidence)))
        waived = _waived(fleet, checks)
        problems = sorted((check for check in waived if check.status in BAD), key=lambda check: bool(check.behind))
        if all(check.id in hopeless and check.status == "fail" for check in causes_among(problems)):
            break
        wait.update(f"not yet: {listed(dict.fromkeys(check.id for check in problems))}")
    return Inspection(evidence, problems, checks)


def _failure(evidence: Evidence, problems: list[Check], seconds: float) -> FleetError:
    """The change is blamed, and so undone, only for a problem that has no excuse."""
    suspects = causes_among(problems)
    first = next((check for check in suspects if not hardware.excuse(evidence, check)), suspects[0])
    waited = "" if first.id in hardware.OUTLAST_ANY_WAIT else f" after {seconds:.0f} s"
    excuse = hardware.excuse(evidence, first)
    sentences = (f"{evidence.name} does not pass {first.id}{waited}: {first.message}.", excuse, first.remedy)
    text = " ".join(filter(None, sentences))
    return Inconclusive(text) if excuse else FleetError(text)


def await_health(client: Client, fleet: Fleet, name: str, seconds: float) -> Evidence:
    """Waits until the node passes its checks after a change, which answers only for XIDs and links since it began."""
    node = client.node(name)
    parts = gpu_clients.expected_on(client, node)

    def judged(evidence: Evidence) -> Iterator[Check]:
        checks = _checks(evidence, parts, maintenance_record.earlier_xids(evidence.node))
        excused = maintenance_record.earlier_link_faults(evidence.node)
        return (check for check in checks if _place(check) not in excused)

    evidence, problems, __ = _await(client, fleet, node, seconds, judged, hardware.OUTLAST_ANY_WAIT)
    if problems:
        raise _failure(evidence, problems, seconds)
    return evidence


def await_fitness(
    client: Client,
    fleet: Fleet,
    node: Json,
    seconds: float,
    with_clients: bool,
    ignored: Collection[CheckId] = VERSION_CHECKS,
) -> Inspection:
    """Waits until the node can serve as it is.

    Every XID counts, and a driver that works need not be the described one.
    """
    parts = gpu_clients.expected_on(client, node) if with_clients else set()

    def judged(evidence: Evidence) -> Iterator[Check]:
        return (check for check in _checks(evidence, parts, []) if check.id not in ignored)

    return _await(client, fleet, node, seconds, judged)
