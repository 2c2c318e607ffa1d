"""Edit a container's config.json by the rules of the NVIDIA container toolkit. Takes runc's arguments."""

import ctypes
import json
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

IN_CONTAINER = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1"
# The GPU Operator's driver has a root of its own.
LIBRARY = f"/run/nvidia/driver{IN_CONTAINER}" if Path(f"/run/nvidia/driver{IN_CONTAINER}").exists() else IN_CONTAINER
SETTINGS = Path("/etc/nvidia-container-runtime/config.toml")
MOUNTED_NAMES = "/var/run/nvidia-container-devices/"
CAPABILITY = "/dev/nvidia-caps/nvidia-cap{}"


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
    mounts = [mount["destination"] for mount in config["mounts"] if mount["source"] == "/dev/null" and mount["destination"].startswith(MOUNTED_NAMES)]
    if mounts and settings.get("accept-nvidia-visible-devices-as-volume-mounts"):
        return ",".join(path.removeprefix(MOUNTED_NAMES) for path in mounts)
    return named if is_admin or settings.get("accept-nvidia-visible-devices-envvar-when-unprivileged", True) else ""


def files_for(config: dict[str, Any]) -> list[str]:
    environment = dict(entry.split("=", 1) for entry in config["process"].get("env", []))
    is_admin = "CAP_SYS_ADMIN" in config["process"].get("capabilities", {}).get("bounding", [])
    visible = visible_devices(config, environment.get("NVIDIA_VISIBLE_DEVICES", ""), is_admin)
    if visible in ("", "void"):
        return []
    if not Path(LIBRARY).exists():
        raise Refusal("initialization error: load library failed: libnvidia-ml.so.1")
    privileged = not config["linux"].get("maskedPaths")
    files = ["/dev/nvidiactl", *device_files([] if visible == "none" else visible.split(","))]
    if {"utility", "all"} & set(environment.get("NVIDIA_DRIVER_CAPABILITIES", "utility").split(",")):
        files.append(LIBRARY)
    if privileged:
        # containerd gives a privileged container every device of the node.
        return [*files, *device_files(["all"]), "/dev/nvidia-caps"]
    for number, variable in ((1, "NVIDIA_MIG_CONFIG_DEVICES"), (2, "NVIDIA_MIG_MONITOR_DEVICES")):
        if environment.get(variable):
            if not is_admin:
                raise Refusal(f"cannot set {variable} in non privileged container")
            files.append(CAPABILITY.format(number))
    return files


def enter_pod_cgroup(config: dict[str, Any], container: str) -> None:
    # The lab's containerd leaves cgroups out, and a process is traced to its pod by this path.
    if pod := re.search(r"/pods/([0-9a-f-]{36})/", json.dumps(config["mounts"])):
        config["linux"]["cgroupsPath"] = f"/kubepods/burstable/pod{pod[1]}/{container}"


def edit(config: dict[str, Any], container: str) -> None:
    enter_pod_cgroup(config, container)
    for path in dict.fromkeys(files_for(config)):
        destination, access = (IN_CONTAINER, "ro") if path == LIBRARY else (path, "rw")
        config["mounts"].append({"destination": destination, "source": path, "type": "bind", "options": ["bind", access]})


def main(arguments: list[str]) -> None:
    path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    try:
        edit(config, container=arguments[-1])
    except Refusal as refusal:
        # containerd shows the last error in this log as the reason.
        Path(arguments[arguments.index("--log") + 1]).write_text(json.dumps({"level": "error", "msg": f"nvidia-container-cli: {refusal}"}) + "\n")
        sys.exit(1)
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    main(sys.argv)
