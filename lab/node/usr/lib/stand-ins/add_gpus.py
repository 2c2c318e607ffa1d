"""Edit a container's config.json by the rules of the NVIDIA container toolkit.

Takes its version, then runc's arguments.
"""

import ctypes
import json
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

NVML = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1"
LIBRARY_OF_CAPABILITY = {"utility": NVML, "compute": "/usr/lib/x86_64-linux-gnu/libcuda.so.1"}
# The GPU Operator's driver has a root of its own.
DRIVER_ROOT = "/run/nvidia/driver" if Path(f"/run/nvidia/driver{NVML}").exists() else ""
LIBRARY = DRIVER_ROOT + NVML
SETTINGS = Path("/etc/nvidia-container-runtime/config.toml")
MOUNTED_NAMES = "/var/run/nvidia-container-devices/"
CAPABILITY = "/dev/nvidia-caps/nvidia-cap{}"
MIG_VARIABLES = {"NVIDIA_MIG_CONFIG_DEVICES": 1, "NVIDIA_MIG_MONITOR_DEVICES": 2}

Version = tuple[int, ...]
# The first whose default mode is jit-cdi.
JIT_CDI = (1, 18, 0)


class Refusal(Exception):
    pass


def device_files(names: list[str]) -> list[str]:
    nvml = ctypes.CDLL(LIBRARY)
    if status := nvml.nvmlInit_v2():
        raise Refusal(f"initialization error: nvml error {status}")
    if names == ["all"]:
        return [str(path) for path in Path("/dev").glob("nvidia[0-9]*")]
    files = []
    for name in names:
        device, minor, instance = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_uint()
        if name.isdigit():
            status = nvml.nvmlDeviceGetHandleByIndex_v2(int(name), ctypes.byref(device))
        else:
            status = nvml.nvmlDeviceGetHandleByUUID(name.encode(), ctypes.byref(device))
        if status:
            raise Refusal(f"device error: {name}: unknown device")
        if name.startswith("MIG-"):
            nvml.nvmlDeviceGetGpuInstanceId(device, ctypes.byref(instance))
            nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device, ctypes.byref(device))
        nvml.nvmlDeviceGetMinorNumber(device, ctypes.byref(minor))
        files.append(f"/dev/nvidia{minor.value}")
        if name.startswith("MIG-"):
            files.append(CAPABILITY.format(3 + 135 * minor.value + 9 * instance.value))
    return files


def visible_devices(config: dict[str, Any], named: str, is_admin: bool) -> str:
    settings = tomllib.loads(SETTINGS.read_text()) if SETTINGS.exists() else {}
    mounts = [
        mount["destination"]
        for mount in config["mounts"]
        if mount["source"] == "/dev/null" and mount["destination"].startswith(MOUNTED_NAMES)
    ]
    if mounts and settings.get("accept-nvidia-visible-devices-as-volume-mounts"):
        return ",".join(path.removeprefix(MOUNTED_NAMES) for path in mounts)
    return named if is_admin or settings.get("accept-nvidia-visible-devices-envvar-when-unprivileged", True) else ""


def libraries_for(environment: dict[str, str]) -> list[str]:
    """The harshest rule of any mode: CUDA only for a container that asks for it. jit-cdi gives every library."""
    asked = set(environment.get("NVIDIA_DRIVER_CAPABILITIES", "utility").split(","))
    libraries = [
        DRIVER_ROOT + path for capability, path in LIBRARY_OF_CAPABILITY.items() if asked & {capability, "all"}
    ]
    return [path for path in libraries if Path(path).exists()]


def slice_capabilities() -> list[str]:
    """These show every slice, and give no right to watch its GPU."""
    of_the_node = {CAPABILITY.format(number) for number in MIG_VARIABLES.values()}
    return sorted({str(path) for path in Path(CAPABILITY).parent.iterdir()} - of_the_node)


def mig_capabilities(environment: dict[str, str], is_admin: bool, version: Version) -> list[str]:
    # At first jit-cdi did not read these variables.
    if JIT_CDI <= version <= (1, 20, 0):
        return []
    asked = {variable: number for variable, number in MIG_VARIABLES.items() if environment.get(variable)}
    if asked and not is_admin:
        raise Refusal(f"cannot set {next(iter(asked))} in non privileged container")
    return [CAPABILITY.format(number) for number in asked.values()]


def files_for(config: dict[str, Any], version: Version) -> list[str]:
    environment = dict(entry.split("=", 1) for entry in config["process"].get("env", []))
    is_admin = "CAP_SYS_ADMIN" in config["process"].get("capabilities", {}).get("bounding", [])
    visible = visible_devices(config, environment.get("NVIDIA_VISIBLE_DEVICES", ""), is_admin)
    if visible in ("", "void"):
        return []
    if not Path(LIBRARY).exists():
        raise Refusal("initialization error: load library failed: libnvidia-ml.so.1")
    privileged = not config["linux"].get("maskedPaths")
    files = [
        "/dev/nvidiactl",
        *device_files([] if visible == "none" else visible.split(",")),
        *libraries_for(environment),
    ]
    if privileged:
        # containerd gives a privileged container every device of the node.
        return [*files, *device_files(["all"]), "/dev/nvidia-caps"]
    if visible == "all" and version >= JIT_CDI:
        files += slice_capabilities()
    return [*files, *mig_capabilities(environment, is_admin, version)]


def enter_pod_cgroup(config: dict[str, Any], container: str) -> None:
    # The lab's containerd leaves cgroups out, and a process is traced to its pod by this path.
    if pod := re.search(r"/pods/([0-9a-f-]{36})/", json.dumps(config["mounts"])):
        config["linux"]["cgroupsPath"] = f"/kubepods/burstable/pod{pod[1]}/{container}"


def edit(config: dict[str, Any], container: str, version: Version) -> None:
    enter_pod_cgroup(config, container)
    files = files_for(config, version)
    for path in dict.fromkeys(files):
        options = ["bind", "rw" if path.startswith("/dev/") else "ro"]
        config["mounts"].append(
            {"destination": path.removeprefix(DRIVER_ROOT), "source": path, "type": "bind", "options": options}
        )
    if files and version >= JIT_CDI:
        # jit-cdi hides the request from the container.
        others = [entry for entry in config["process"]["env"] if not entry.startswith("NVIDIA_VISIBLE_DEVICES=")]
        config["process"]["env"] = [*others, "NVIDIA_VISIBLE_DEVICES=void"]


def main(arguments: list[str]) -> None:
    path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    try:
        edit(config, container=arguments[-1], version=tuple(map(int, arguments[1].split("."))))
    except Refusal as refusal:
        # containerd shows the last error in this log as the reason.
        Path(arguments[arguments.index("--log") + 1]).write_text(
            json.dumps({"level": "error", "msg": f"nvidia-container-cli: {refusal}"}) + "\n"
        )
        sys.exit(1)
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    main(sys.argv)
