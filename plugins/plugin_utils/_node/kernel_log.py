"""The XIDs of GPUs and the SXids of NVSwitches in the kernel's log. The lines stay on the node: they name processes."""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

from .common import Json

KMSG = "/dev/kmsg"
# The priority, the sequence number, and the microseconds since boot.
HEADER = re.compile(r"\d+,\d+,(\d+),")
FAULT = re.compile(
    r"(?P<kind>NVRM: Xid|SXid) \((?:PCI:)?(?P<address>[0-9a-fA-F]+:[0-9a-fA-F]+:[0-9a-fA-F]+)[^)]*\): "
    r"(?P<code>\d+),? ?(?P<text>.*)"
)
DRIVER_LOAD = "NVRM: loading NVIDIA"
# This is longer than a process's name can be, so no name reads as a severity.
LINK_SEVERITY = re.compile(r"\b(Fatal|Nonfatal)\s+XC\d\s+i\d+\s+Link")
SWITCH_SEVERITY = re.compile(r"^(Fatal|Non-fatal)")
SEVERITIES = {"Fatal": "fatal", "Nonfatal": "nonfatal", "Non-fatal": "nonfatal"}
# The lines that follow an SXid's first one, under the same code.
SWITCH_DETAILS = ("Severity ", "Data {")
RECOVERY_ACTION = re.compile(r"recovery action changed from .* to 0x([0-9a-f]+)")
LINK_DOWN = re.compile(r"NETIR_LINK_\w+\s+Fatal\s.*\((0x[0-9a-f]+)")


class Fault(NamedTuple):
    kind: str
    address: str
    code: int
    severity: str | None
    recovery_action: int | None
    link_down_reason: int | None


def read() -> str | None:
    """Each read gives one record. The oldest ones are gone once the kernel's buffer has filled."""
    try:
        log = os.open(KMSG, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    records = []
    while True:
        try:
            records.append(os.read(log, 8192))
        except BrokenPipeError:
            continue
        except OSError:
            break
        if not records[-1]:
            break
    os.close(log)
    return b"".join(records).decode(errors="replace")


def _link_down_reason(text: str) -> int | None:
    """Bits 20 to 25 of the first word in the brackets."""
    found = LINK_DOWN.search(text)
    return (int(found[1], 16) >> 20) & 0x3F if found else None


def _fault_in(line: str) -> Fault | None:
    found = FAULT.search(line)
    if not found:
        return None
    is_switch, text = found["kind"] == "SXid", found["text"]
    if is_switch and text.startswith(SWITCH_DETAILS):
        return None
    severity = (SWITCH_SEVERITY if is_switch else LINK_SEVERITY).search(text)
    action = RECOVERY_ACTION.search(text)
    return Fault(
        kind="SXid" if is_switch else "XID",
        # As NVML spells it.
        address=f"{found['address'].upper():0>14}.0",
        code=int(found["code"]),
        severity=SEVERITIES[severity[1]] if severity else None,
        recovery_action=int(action[1], 16) if action else None,
        link_down_reason=_link_down_reason(text),
    )


def _times_of(line: str) -> Json:
    """`uptime` is the stamp that dmesg shows. `time` is as rough as `dmesg -T`, since the log's clock drifts."""
    header = HEADER.match(line)
    if not header:
        return {"uptime": None, "time": None}
    uptime = int(header[1]) / 1e6
    return {"uptime": uptime, "time": round(time.time() - time.monotonic() + uptime)}


def faults_in(log: str) -> list[Json]:
    """A fault that repeats has one record, of its last line. The newest record comes last."""
    records: dict[Fault, Json] = {}
    for line in log.splitlines():
        if fault := _fault_in(line):
            count = records.pop(fault, {}).get("count", 0) + 1
            records[fault] = {**fault._asdict(), **_times_of(line), "count": count, "before_driver_load": False}
        elif DRIVER_LOAD in line:
            for record in records.values():
                record["before_driver_load"] = True
    return list(records.values())
