"""The MI300X of a node, as sysfs and the device files show them.

A load is a POSIX lock on a render node, so it ends with its process.
"""

import fcntl
import os
import struct
from dataclasses import dataclass
from pathlib import Path

MODULE = Path("/sys/module/amdgpu")
KFD = Path("/dev/kfd")
# Where the exporter tells the device plugin of each GPU's health.
HEALTH_SOCKET = Path("/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket")
HEALTH_SERVICE = "metricssvc.MetricsService"
MODEL = "AMD Instinct MI300X"
TOTAL_MB, IDLE_MB, LOAD_MB = 196592, 283, 1024
# Each process locks one of these bytes.
SLOTS = range(16)
FLOCK = struct.Struct("hhqqi4x")


@dataclass(frozen=True)
class Gpu:
    folder: Path

    @property
    def address(self) -> str:
        return self.folder.name

    @property
    def files(self) -> list[Path]:
        """The card, then the render node."""
        return sorted(Path("/dev/dri", path.name) for path in (self.folder / "drm").iterdir())

    @property
    def uuid(self) -> str:
        unique = self.read("unique_id")
        return f"{unique[:2]}ff74a1-0000-1000-80{unique[2:4]}-{unique[4:]}"

    def read(self, name: str) -> str:
        return (self.folder / name).read_text().strip()

    def processes(self) -> list[int]:
        """Their pids as the caller sees them: 0 for one outside its namespace."""
        with self.files[-1].open("rb") as device:
            locks = [
                FLOCK.unpack(fcntl.fcntl(device, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, slot, 1, 0)))
                for slot in SLOTS
            ]
        return [pid for kind, *_, pid in locks if kind != fcntl.F_UNLCK]

    def load(self) -> None:
        device = os.open(self.files[-1], os.O_RDWR)
        for slot in SLOTS:
            try:
                fcntl.lockf(device, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, slot)
            except BlockingIOError:
                continue
            return
        raise OSError("hipErrorOutOfMemory")

    def readings(self) -> dict[str, int]:
        count = len(self.processes())
        used = IDLE_MB + count * LOAD_MB
        names = ("gfx", "umc", "watts", "hotspot", "memory_temperature")
        values = dict(zip(names, (97, 41, 702, 78, 61) if count else (0, 0, 138, 41, 35), strict=True))
        return values | {
            "used": used,
            "free": TOTAL_MB - used,
            "uncorrectable": int(self.read("ras/umc_err_count").split()[1]),
        }


def bound_gpus() -> list[Gpu]:
    return [Gpu(folder) for folder in sorted(MODULE.glob("drivers/pci:amdgpu/*:*"))]


def usable_gpus() -> list[Gpu]:
    """Those whose device files this process has."""
    return [gpu for gpu in bound_gpus() if KFD.exists() and gpu.files[-1].exists()]
