"""One node's InfiniBand and RoCE ports: their state, rate and errors. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..._base.text import listed
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.node.rdma import RdmaPort
from ..._model.status import Status
from ..model import Evidence
from . import rdma_ports
from .rdma_ports import has_gone_down, has_link, is_infiniband, is_up, state_of

CABLE = Advice("Check its cable and its port on the switch.")
UNLESS_UNUSED = Advice(f"{CABLE.text} If the port is not meant to be up, set expect.rdma_ports.")
SUBNET_MANAGER = Advice("Check that the fabric's subnet manager runs, and reaches the port.")
ADAPTER = Advice("Look at ibstat, dmesg and lspci, or correct expect.rdma_ports.")


class Limit(NamedTuple):
    """The most that a counter may have risen in a day, and the value at which it stops."""

    a_day: int
    ceiling: int


LIMITS = {
    "link_downed": Limit(4, 0xFF),
    "link_error_recovery": Limit(5 * 60 * 24, 0xFF),
    "symbol_error": Limit(120 * 24, 0xFFFF),
    "port_rcv_errors": Limit(10 * 3600 * 24, 0xFFFF),
}


def _down(evidence: Evidence, port: RdmaPort, status: Status, why: str, remedy: Advice = CABLE) -> Check:
    message = f"the port {port['name']} is {state_of(port)}, {why}"
    return evidence.check("node.rdma", status, message, SUBNET_MANAGER if has_link(port) else remedy, port["name"])


def _too_few(evidence: Evidence, ports: list[RdmaPort], wanted: int) -> Iterator[Check]:
    down = [port for port in ports if not is_up(port)]
    up = len(ports) - len(down)
    if up >= wanted:
        return
    count = f"{up} RDMA ports are up where the pool expects {wanted}"
    # Where there are more ports than expected, some of those that are down have no cable.
    blamed = down if len(ports) <= wanted else [port for port in down if has_gone_down(port) or has_link(port)]
    for port in blamed:
        yield _down(evidence, port, "fail", f"so {count}")
    if up + len(blamed) < wanted:
        others = [port["name"] for port in down if port not in blamed]
        detail = f"some of these ports should be up: {listed(others, 16)}" if others else "an adapter is missing"
        yield evidence.check("node.rdma", "fail", f"{count}, and {detail}", ADAPTER)


def _cabled_and_down(evidence: Evidence, ports: list[RdmaPort]) -> Iterator[Check]:
    # An Ethernet port also goes down when nobody has configured it.
    for port in filter(is_infiniband, ports):
        if has_gone_down(port):
            yield _down(evidence, port, "fail", "though it was up earlier in this boot", UNLESS_UNUSED)
        elif has_link(port) and not is_up(port):
            yield _down(evidence, port, "warn", "so it has a physical link but carries no traffic")


def _slow(evidence: Evidence, up: list[RdmaPort]) -> Iterator[Check]:
    for alike in rdma_ports.by_board(up):
        top = rdma_ports.top_rate(alike)
        slower = [port for port in alike if port["rate"] and port["rate"] < top]
        # Several may be another network's. Only the pool's other nodes can tell.
        if len(slower) == 1:
            (port,) = slower
            message = f"the port {port['name']} runs at {port['rate']:g} Gb/s, and the node's other ports at {top:g}"
            yield evidence.check("node.rdma", "warn", message, CABLE, port["name"])


def _is_high(name: str, count: int, up: list[RdmaPort], days: float) -> bool:
    if limit := LIMITS.get(name):
        return count == limit.ceiling or count > limit.a_day * days
    # The other counters stop at 15, so they give no rate. They count where most ports have none.
    return 2 * sum(name in port["errors"] for port in up) < len(up)


def _with_errors(evidence: Evidence, up: list[RdmaPort]) -> Iterator[Check]:
    for port in up:
        counts = port["errors"].items()
        if high := [f"{name} {count}" for name, count in counts if _is_high(name, count, up, evidence.days_up)]:
            message = f"the port {port['name']} has counted {listed(high)} since the boot"
            remedy = Advice(f"{CABLE.text} Then clear its counters with perfquery -R, and see whether they rise.")
            yield evidence.check("node.rdma", "warn", message, remedy, port["name"])


def _one_for_each_port(findings: list[Check]) -> list[Check]:
    first: dict[str | None, Check] = {}
    for finding in findings:
        first.setdefault(finding.device, finding)
    return list(first.values())


def of_node(evidence: Evidence) -> list[Check]:
    ports, wanted = rdma_ports.of_node(evidence), evidence.pool.expected_rdma_ports
    if ports is None:
        return [evidence.check("node.rdma", "skipped", "no node agent has read the ports")] if wanted else []
    if wanted:
        fabric = rdma_ports.expected(ports, wanted)
        up = list(filter(is_up, fabric))
        down = list(_too_few(evidence, fabric, wanted))
    else:
        up = rdma_ports.in_use(ports)
        down = list(_cabled_and_down(evidence, ports))
    if findings := [*down, *_slow(evidence, up), *_with_errors(evidence, up)]:
        return _one_for_each_port(findings)
    return [evidence.check("node.rdma", "pass", f"{len(up)} RDMA ports are up")] if up else []
