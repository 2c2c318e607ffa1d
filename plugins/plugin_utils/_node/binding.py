"""pynvml, which the zip always has.

Ansible wants every file under plugins/ to load without it, so the tables take NVML's codes from here.
"""

from __future__ import annotations

from enum import IntEnum

try:
    import pynvml
except ImportError:
    pynvml = None

__all__ = ["Code", "Fabric", "pynvml"]


class Code(IntEnum):
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    DRIVER_NOT_LOADED = 9
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    GPU_IS_LOST = 15
    LIB_RM_VERSION_MISMATCH = 18


class Fabric(IntEnum):
    NOT_STARTED = 1
    IN_PROGRESS = 2
