"""Each node's RDMA ports, against those of the same name on nodes that are built alike. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import median_high
from typing import NamedTuple

from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.node.rdma import RdmaPort
from ..._model.status import Status
from ..model import Evidence
from . import rdma_checks, rdma_ports
from .rdma_checks import ADAPTER, CABLE, UNLESS_UNUSED
from .rdma_ports import is_infiniband, is_up


class Usual(NamedTuple):
    """What at least half of the nodes have up. Of two nodes, that is what the better one has."""

    on_infiniband: bool
    ports_up: int
    # By the port's name.
    rates: dict[str, float]


def _in_use(ports: list[RdmaPort], on_infiniband: bool) -> list[RdmaPort]:
    return [port for port in rdma_ports.in_use(ports) if is_infiniband(port) == on_infiniband]


def _usual(nodes: list[list[RdmaPort]]) -> Usual:
    on_infiniband = median_high(bool(_in_use(ports, on_infiniband=True)) for ports in nodes)
    used = [_in_use(ports, on_infiniband) for ports in nodes]
    rates = defaultdict(list)
    for ports in used:
        for port in ports:
            rates[port["name"]].append(port["rate"] or 0)
    common = {name: median_high(found) for name, found in rates.items() if 2 * len(found) >= len(nodes)}
    return Usual(on_infiniband, median_high(map(len, used)), common)


def _down(evidence: Evidence, ports: dict[str, RdmaPort], usual: Usual, status: Status) -> Iterator[Check]:
    # A port that has only fallen to a low rate is up all the same.
    slow = [port for port in ports.values() if port["name"] in usual.rates and is_up(port)]
    up = {port["name"] for port in [*_in_use(list(ports.values()), usual.on_infiniband), *slow]}
    # A node may have as many on other ports.
    if len(up) >= usual.ports_up:
        return
    lacking = [name for name in usual.rates if name not in up]
    # The kernel numbers the adapters that it finds, so nodes may differ in their names.
    if len(lacking) > usual.ports_up - len(up):
        lacking = [name for name in lacking if name in ports]
    for name in lacking:
        state = rdma_ports.state_of(ports[name]) if name in ports else "missing"
        message = f"the port {name} is {state}, and is up on the pool's other nodes"
        remedy = CABLE if evidence.pool.expected_rdma_ports else UNLESS_UNUSED
        yield evidence.check("node.rdma", status, message, remedy if name in ports else ADAPTER, name)
    if not lacking:
        message = (
            f"{len(up)} RDMA ports are up ({listed(sorted(up), 16)}), and the pool's other nodes have {usual.ports_up}"
        )
        yield evidence.check("node.rdma", status, message, ADAPTER)


def _slow(evidence: Evidence, ports: dict[str, RdmaPort], usual: Usual) -> Iterator[Check]:
    for name, port in ports.items():
        rate = usual.rates.get(name, 0)
        if is_up(port) and port["rate"] and port["rate"] < rate:
            message = f"the port {name} runs at {port['rate']:g} Gb/s, and on the pool's other nodes at {rate:g}"
            yield evidence.check("node.rdma", "fail", message, CABLE, name)


def _of_node(evidence: Evidence, ports: list[RdmaPort], usual: Usual) -> list[Check]:
    failed = {check.device for check in rdma_checks.of_node(evidence) if check.status == "fail"}
    has_enough = evidence.pool.expected_rdma_ports and not failed
    by_name = {port["name"]: port for port in ports}
    findings = [*_down(evidence, by_name, usual, "warn" if has_enough else "fail"), *_slow(evidence, by_name, usual)]
    return [finding for finding in findings if finding.device not in failed]


def of_alike(nodes: list[Evidence]) -> Iterator[Check]:
    """The findings that no node's own evidence gives. A node with no adapter at all is left out."""
    fitted = [(evidence, ports) for evidence in nodes if (ports := rdma_ports.of_node(evidence))]
    if len(fitted) < 2:
        return
    usual = _usual([ports for __, ports in fitted])
    for evidence, ports in fitted:
        yield from _of_node(evidence, ports, usual)
