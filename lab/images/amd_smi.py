"""Stands in for amd-smi, with the JSON of ROCm 7 or 6, whichever is installed."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .amd_gpus import LOAD_MB, MODEL, MODULE, TOTAL_MB, Gpu, usable_gpus

Json = dict[str, Any]
ROCM = Path("/opt/rocm/.info/version").read_text().strip()
IS_OLD = ROCM.startswith("6.")
# The options that choose a section, by its key.
OPTIONS = {
    "static": {"asic": "-a", "bus": "-b", "driver": "-d", "board": "-B", "vram": "-v", "partition": "-p"},
    "metric": {"usage": "-u", "power": "-p", "temperature": "-t", "pcie": "-P", "ecc": "-e", "mem_usage": "-m"},
}


def _amount(value: int, unit: str) -> Json:
    return {"value": value, "unit": unit}


def _driver() -> str:
    return (MODULE / "version").read_text().strip()


def _version() -> Json:
    version = {"tool": "AMDSMI Tool", "version": "24.6.3+9578815" if IS_OLD else "26.0.0+37d158ab"}
    version |= {"amdsmi_library_version": "24.6.3.0" if IS_OLD else "26.0.0", "rocm_version": ROCM}
    return version if IS_OLD else version | {"amdgpu_version": _driver(), "amd_hsmp_driver_version": "N/A"}


def _list(gpu: Gpu) -> Json:
    number = int(gpu.files[0].name.removeprefix("card")) // 8
    return {"bdf": gpu.address, "uuid": gpu.uuid} | (
        {} if IS_OLD else {"kfd_id": 45412 + number, "node_id": 2 + number, "partition_id": 0}
    )


def _static(gpu: Gpu) -> Json:
    asic = {
        "market_name": MODEL,
        "vendor_id": gpu.read("vendor"),
        "device_id": gpu.read("device"),
        "asic_serial": f"0x{gpu.read('unique_id').upper()}",
    }
    return {
        "asic": asic | ({} if IS_OLD else {"num_compute_units": 304, "target_graphics_version": "gfx942"}),
        "bus": {"bdf": gpu.address, "max_pcie_width": 16, "max_pcie_speed": _amount(32, "GT/s")},
        "driver": {"name": "amdgpu", "version": _driver()},
        "board": {
            "product_serial": gpu.read("serial_number"),
            "product_name": gpu.read("product_name"),
            "manufacturer_name": "AMD",
        },
        "vram": {"type": "HBM", "vendor": "N/A", "size": _amount(TOTAL_MB, "MB")},
        "partition": {"compute_partition": "SPX", "memory_partition": "NPS1", "partition_id": 0},
    }


def _metric(gpu: Gpu) -> Json:
    now = gpu.readings()
    return {
        "usage": {
            "gfx_activity": _amount(now["gfx"], "%"),
            "umc_activity": _amount(now["umc"], "%"),
            "mm_activity": "N/A",
        },
        "power": {"socket_power": _amount(now["watts"], "W"), "gfx_voltage": "N/A", "throttle_status": "N/A"},
        "temperature": {
            "edge": "N/A",
            "hotspot": _amount(now["hotspot"], "C"),
            "mem": _amount(now["memory_temperature"], "C"),
        },
        "pcie": {"width": 16, "speed": _amount(32, "GT/s"), "replay_count": 0},
        "ecc": {
            "total_correctable_count": 0,
            "total_uncorrectable_count": now["uncorrectable"],
            "total_deferred_count": 0,
        },
        "fan": "N/A",
        "mem_usage": {
            "total_vram": _amount(TOTAL_MB, "MB"),
            "used_vram": _amount(now["used"], "MB"),
            "free_vram": _amount(now["free"], "MB"),
        },
    }


def _process(gpu: Gpu) -> Json:
    memory, nothing = _amount(LOAD_MB << 20, "B"), _amount(0, "B")
    details = {"memory_usage": {"gtt_mem": nothing, "cpu_mem": nothing, "vram_mem": memory}, "mem_usage": memory}
    found: list[object] = [
        {"name": Path(f"/proc/{pid}/comm").read_text().strip(), "pid": pid, **details} for pid in gpu.processes() if pid
    ]
    return {"process_list": [{"process_info": entry} for entry in found or ["No running processes detected"]]}


COMMANDS: dict[str, Callable[[Gpu], Json]] = {"list": _list, "static": _static, "metric": _metric, "process": _process}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="amd-smi")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ("version", *COMMANDS):
        command = commands.add_parser(name)
        command.add_argument("--json", action="store_true", required=True)
        command.set_defaults(sections=None)
        if name != "version":
            command.add_argument("-g", "--gpu", nargs="+", default=["all"])
        for key, short in OPTIONS.get(name, {}).items():
            command.add_argument(short, f"--{key.replace('_', '-')}", dest="sections", action="append_const", const=key)
    return parser.parse_args()


def main() -> None:
    if not (gpus := usable_gpus()):
        problem = (
            "Unable to get devices"
            if MODULE.exists()
            else "Drivers not loaded (amdgpu, amd_hsmp drivers not found in modules)"
        )
        print(f"ERROR:root:{problem}", file=sys.stderr)
        sys.exit(255)
    arguments = _parse()
    if arguments.command == "version":
        print(json.dumps([_version()], indent=4))
        return
    # ROCm 7 shows the partition only when asked.
    hidden = () if IS_OLD or arguments.sections else ("partition",)
    entries = [
        {"gpu": index}
        | {
            key: value
            for key, value in COMMANDS[arguments.command](gpu).items()
            if key in (arguments.sections or [key]) and key not in hidden
        }
        for index, gpu in enumerate(gpus)
        if {"all", str(index), gpu.address, gpu.uuid} & set(arguments.gpu)
    ]
    if not entries:
        sys.exit(f"Can not find a device: GPU '{arguments.gpu[0]}' Error code: -3")
    print(json.dumps({"gpu_data": entries} if arguments.command in OPTIONS and not IS_OLD else entries, indent=4))
