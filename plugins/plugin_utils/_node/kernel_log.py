"""The XIDs of GPUs and the SXids of NVSwitches in the kernel's log. Its lines name processes, so they stay here."""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import TYPE_CHECKING, NamedTuple

from .common import NodeError

if TYPE_CHECKING:
    from ...module_utils._model.node.evidence import FaultKind, KernelFault, Severity


KMSG = "/dev/kmsg"
# The priority, the sequence number, and the microseconds since boot.
HEADER = re.compile(r"\d+,\d+,(\d+),")
FAULT = re.compile(
    r"(?P<kind>NVRM: Xid|SXid) \((?:PCI:)?(?P<address>[0-9a-fA-F]+:[0-9a-fA-F]+:[0-9a-fA-F]+)[^)]*\): "
    r"(?P<code>\d+),? ?(?P<text>.*)"
)
DRIVER_LOAD = "NVRM: loading NVIDIA"
# A reset leaves no line of the driver's, so we write this one, with the GPUs' addresses.
RESET = "gpufleet: reset the GPUs at"
RESET_LINE = re.compile(rf"(?:[^;]*;)?{RESET} (.+)")
# This is longer than a process's name can be, so no name reads as a severity.
LINK_SEVERITY = re.compile(r"\b(Fatal|Nonfatal)\s+XC\d\s+i\d+\s+Link")
SWITCH_SEVERITY = re.compile(r"^(Fatal|Non-fatal)")
SEVERITIES: dict[str, Severity] = {"Fatal": "fatal", "Nonfatal": "nonfatal", "Non-fatal": "nonfatal"}
# The lines that follow an SXid's first one, under the same code.
SWITCH_DETAILS = ("Severity ", "Data {")
RECOVERY_ACTION = re.compile(r"recovery action changed from .* to 0x([0-9a-f]+)")
LINK_DOWN = re.compile(r"NETIR_LINK_\w+\s+Fatal\s.*\((0x[0-9a-f]+)")


class Fault(NamedTuple):
    kind: FaultKind
    address: str
    code: int
    severity: Severity | None
    recovery_action: int | None
    link_down_reason: int | None


def read() -> str | None:
    """The kernel's log, or None where it cannot be opened. The oldest records are gone once its buffer has filled."""
    try:
        log = os.open(KMSG, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    # Each read gives one record.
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


def note_reset(addresses: list[str]) -> None:
    """Marks these GPUs' faults so far as past."""
    before = read()
    if before is None:
        return
    line = f"{RESET} {' '.join(addresses)}\n"
    with contextlib.suppress(OSError), open(KMSG, "a") as log:
        log.write(line)
    # With printk.devkmsg=off the kernel takes the line, and drops it.
    if (read() or "").count(line) <= before.count(line):
        raise NodeError(
            f"the GPUs were reset, but the reset could not be logged to {KMSG}, so their old XIDs are still reported"
        )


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


def _record_of(fault: Fault, line: str, count: int) -> KernelFault:
    header = HEADER.match(line)
    uptime = int(header[1]) / 1e6 if header else None
    return {
        "kind": fault.kind,
        "address": fault.address,
        "code": fault.code,
        "severity": fault.severity,
        "recovery_action": fault.recovery_action,
        "link_down_reason": fault.link_down_reason,
        "uptime": uptime,
        "time": None if uptime is None else round(time.time() - time.monotonic() + uptime),
        "count": count,
        "before_driver_load": False,
        "before_reset": False,
    }


def faults_in(log: str) -> list[KernelFault]:
    """The log's faults, the newest last. One that repeats has one record, of its last line."""
    records: dict[Fault, KernelFault] = {}
    for line in log.splitlines():
        if fault := _fault_in(line):
            earlier = records.pop(fault, None)
            count = earlier["count"] + 1 if earlier else 1
            records[fault] = _record_of(fault, line, count)
        elif DRIVER_LOAD in line:
            for record in records.values():
                record["before_driver_load"] = True
        elif reset := RESET_LINE.match(line):
            for record in records.values():
                if record["address"] in reset[1].upper().split():
                    record["before_reset"] = True
    return list(records.values())
