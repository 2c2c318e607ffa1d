"""Each device's XIDs or SXids, joined from the kernel's log, NVML and the exporter. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from ..._base.types import Json
from ..._model.metrics import xids
from ..model import Evidence, Gap

XID, SXID = "XID", "SXid"


@dataclass(frozen=True)
class Record:
    """As the node program gives it. The exporter, and an older node program, know only the code."""

    code: int
    kind: str = XID
    address: str | None = None
    severity: str | None = None
    recovery_action: int | None = None
    link_down_reason: int | None = None
    uptime: float | None = None
    time: float | None = None
    count: int = 1
    before_driver_load: bool = False

    @property
    def is_recovery(self) -> bool:
        return (self.kind, self.code) == (XID, xids.RECOVERY_XID)

    @property
    def meaning(self) -> xids.Meaning:
        if self.kind == SXID:
            return xids.of_sxid(self.code, self.severity)
        if self.is_recovery:
            return xids.of_recovery_action(self.recovery_action)
        return xids.of_xid(self.code, self.severity, self.link_down_reason)


@dataclass
class Device:
    """An NVSwitch, and a GPU that NVML has lost, have only an address. Their records are in the log's order."""

    title: str
    uuid: str | None = None
    address: str | None = None
    # What the driver asks for now. None where it does not say.
    recovery_action: int | None = None
    records: list[Record] = field(default_factory=list)

    def id_of(self, record: Record) -> str:
        """Within one boot, it changes when the fault comes again."""
        return f"{record.address or self.uuid} {record.code} {record.uptime}"


def _logged(evidence: Evidence) -> list[Record] | None:
    if isinstance(evidence.host, Gap) or evidence.host["driver"]["xids"] is None:
        return None
    facts = evidence.host["driver"]
    if "faults" in facts:
        names = [entry.name for entry in fields(Record)]
        return [Record(**{name: fault[name] for name in names}) for fault in facts["faults"]]
    return [Record(code, address=address) for address, codes in facts["xids"].items() for code in codes]


def _of_nvml(gpu: Json) -> Device:
    place = f" at {gpu['pci_bus_id']}" if gpu["pci_bus_id"] else ""
    action = (gpu["health"] or {}).get("recovery_action")
    return Device(f"GPU {gpu['index']}{place}", gpu["uuid"], gpu["pci_bus_id"], action)


def _add_logged(devices: list[Device], record: Record) -> None:
    device = next((device for device in devices if device.address == record.address), None)
    if not device:
        part = "NVSwitch" if record.kind == SXID else "GPU"
        device = Device(f"the {part} at {record.address}", address=record.address)
        devices.append(device)
    device.records.append(record)


def _add_exported(devices: list[Device], uuid: str, index: str, code: int) -> None:
    """The log's record of the same code says more. A GPU whose address is not known may be any that has no UUID."""
    device = next((device for device in devices if device.uuid == uuid), None)
    if not device:
        device = Device(f"GPU {index}", uuid)
        devices.append(device)
    candidates = [device] if device.address else [device, *(other for other in devices if not other.uuid)]
    if code and not any(record.code == code for candidate in candidates for record in candidate.records):
        device.records.append(Record(code))


def devices(evidence: Evidence) -> list[Device]:
    """Those of which some source tells, with or without a fault."""
    logged = _logged(evidence)
    found = [_of_nvml(gpu) for gpu in evidence.gpus or [] if gpu["uuid"]]
    if logged is None:
        found = [device for device in found if device.recovery_action is not None]
    for record in logged or []:
        _add_logged(found, record)
    for (uuid, __), series in (evidence.exported or {}).items():
        if "xid" in series.readings:
            _add_exported(found, uuid, series.index, int(series.readings["xid"]))
    return found
