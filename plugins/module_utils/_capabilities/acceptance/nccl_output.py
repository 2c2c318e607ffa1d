"""Reads the table that nccl-tests print, in its old and new forms. No I/O."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.errors import FleetError
from ..._base.reports import printable

NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?(?:e[+-]?[0-9]{1,2})?"
# Time, algorithm bandwidth, bus bandwidth, and wrong values.
HALF = rf" +{NUMBER} +{NUMBER} +({NUMBER}) +({NUMBER}|N/A)"
# Size, count, type, operation and, in newer builds, root. Then one half out of place, and one in place.
ROW = re.compile(rf"^ *([0-9]{{1,20}}) +[0-9]+ +[a-z]\w* +[a-z]+(?: +-1)?{HALF}{HALF} *$", re.MULTILINE)
ROW_START = re.compile(r"^ *[0-9]+ +[0-9]+ +[a-z]\w* +[a-z]+ +-?[0-9]", re.MULTILINE)
# A row is printed in pieces, so a line of NCCL's own log can start in the middle of one.
NCCL_LINE = re.compile(r"(?:^\S{1,253}|[A-Za-z][\w.-]{0,252}):[0-9]+:[0-9]+ \[[0-9]+\] NCCL INFO .*\n", re.MULTILINE)
OUT_OF_BOUNDS = re.compile(r"^# Out of bounds values *: ([0-9]{1,20}) (OK|FAILED)", re.MULTILINE)
AVERAGE = re.compile(r"^# Avg bus bandwidth *: .*\n", re.MULTILINE)
# Old builds print the largest rounding error, which is seldom 0, where new ones count wrong values.
ROUNDING_ERRORS = re.compile(r"^#.* busbw +error\b", re.MULTILINE)
FAILURE = re.compile(r"Test (?:CUDA failure|NCCL failure|timeout).*|Invalid number of GPUs.*")
# "Using network Socket" is no sign: NCCL says so on any node without RDMA, and then uses no network within the node.
OVER_SOCKETS = "via NET/Socket"


class Unreadable(FleetError):
    """The output has no results, or not all of them."""


@dataclass(frozen=True)
class AllReduce:
    # In bytes: the largest size.
    size: int
    # In GB/s: out of place, at that size. The footer's figure averages all sizes.
    bus_bandwidth: float
    # The footer says OK also where nothing was checked.
    is_validated: bool
    has_wrong_values: bool
    used_sockets: bool


def _why_unfinished(log: str) -> str:
    if not log.strip():
        return "it printed nothing"
    if failure := FAILURE.search(log):
        return printable(failure[0], 400)
    return f"its output is truncated or in an unknown format, and ends: {printable(log[-200:], 200)}"


def read(log: str) -> AllReduce:
    """The results in a pod's log. Raises Unreadable, with the reason."""
    table = NCCL_LINE.sub("", log.replace("\r\n", "\n"))
    footer = OUT_OF_BOUNDS.search(table)
    rows = ROW.findall(table)
    is_concluded = "# Collective test starting" not in table or re.search(r"# Collective test concluded.*\n", table)
    if not (rows and footer and AVERAGE.search(table) and is_concluded):
        raise Unreadable(_why_unfinished(log))
    if len(rows) != len(ROW_START.findall(table)):
        raise Unreadable("a row of its table is broken")
    wrong = [count for __, __, out_of_place, __, in_place in rows for count in (out_of_place, in_place)]
    counts_wrong = not ROUNDING_ERRORS.search(table) and any(count != "N/A" and float(count) for count in wrong)
    size, bus_bandwidth, *__ = max(rows, key=lambda row: int(row[0]))
    return AllReduce(
        size=int(size),
        bus_bandwidth=float(bus_bandwidth),
        is_validated="N/A" not in wrong,
        has_wrong_values=counts_wrong or footer.groups() != ("0", "OK"),
        used_sockets=OVER_SOCKETS in log,
    )
