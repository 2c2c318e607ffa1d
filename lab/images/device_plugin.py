"""Stands in for NVIDIA's k8s-device-plugin v0.20.

It has the `envvar` and `volume-mounts` list strategies, and `uuid` ids.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import pynvml
import yaml

from .gpus import Device, end_on_sigterm, read_gpus
from .kubelet_plugin import SOCKETS, KubeletPlugin, keep_registered
from .wire import field, fields

MOUNTED_NAMES = "/var/run/nvidia-container-devices"
HARMLESS_XIDS = {13, 31, 43, 45, 68, 109}
# The plugin's only memory of a sick device: a restart forgets it.
unhealthy: set[str] = set()


def read_config() -> dict[str, Any]:
    path = os.environ.get("CONFIG_FILE")
    if not path:
        return {}
    config: dict[str, Any] = yaml.safe_load(Path(path).read_text()) or {}
    if config.get("version", "v1") != "v1":
        raise ValueError(f"unknown version: {config['version']}")
    return config


def require_profile(device: Device) -> None:
    """The original works a slice's profile out from its GPU's memory, which takes the right to watch MIG."""
    try:
        pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device.handle))
    except pynvml.NVMLError as error:
        raise ValueError(f"error getting MIG profile: error getting parent memory info: {error}") from None


def resources_of(gpus: list[Device], strategy: str) -> dict[str, list[Device]]:
    whole = [gpu for gpu in gpus if not gpu.mig_enabled]
    slices = [device for gpu in gpus for device in gpu.slices]
    if strategy not in ("none", "single", "mixed"):
        raise ValueError(f"unknown MIG strategy: {strategy}")
    if strategy == "none" or len(whole) == len(gpus):
        return {"nvidia.com/gpu": gpus}
    for device in slices:
        require_profile(device)
    if strategy == "single":
        if whole:
            raise ValueError("all devices on the node must be configured with the same migEnabled value")
        if any(not gpu.slices for gpu in gpus):
            raise ValueError(
                "invalid MIG configuration: at least one device with migEnabled=true was not configured correctly"
            )
        if len({device.profile for device in slices}) > 1:
            raise ValueError("invalid MIG configuration: more than one MIG device type present on node")
        return {"nvidia.com/gpu": slices}
    resources = {"nvidia.com/gpu": whole} if whole else {}
    for device in slices:
        if "c." in device.profile:
            raise ValueError(f"MIG profile '{device.profile}' does not match any resource patterns")
        resources.setdefault(f"nvidia.com/mig-{device.profile.replace('+', '.')}", []).append(device)
    return resources


class Plugin(KubeletPlugin):
    def __init__(self, resource: str, devices: list[Device], sharing: dict[str, Any], by_mounts: bool) -> None:
        self.by_mounts = by_mounts
        replicas = next(
            (
                entry["replicas"]
                for entry in sharing.get("resources", [])
                if entry["name"] in (resource, resource.partition("/")[2])
            ),
            None,
        )
        suffixes = [f"::{replica}" for replica in range(replicas)] if replicas else [""]
        self.devices = {device.uuid + suffix: device for device in devices for suffix in suffixes}
        resource += ".shared" if replicas and sharing.get("renameByDefault") else ""
        self.one_at_most = bool(replicas and sharing.get("failRequestsGreaterThanOne"))
        super().__init__(resource, f"nvidia-{resource.partition('/')[2]}.sock")

    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]:
        sent = None
        while context.is_active():
            if sent != unhealthy:
                sent = set(unhealthy)
                yield b"".join(
                    field(1, field(1, name) + field(2, "Unhealthy" if name in sent else "Healthy"))
                    for name in self.devices
                )
            time.sleep(0.5)

    def allocate(self, request: bytes, context: Any) -> bytes:
        response = b""
        for container in fields(request)[1]:
            names = [name.decode() for name in fields(container)[1]]
            if self.one_at_most and len(names) > 1:
                context.abort(
                    grpc.StatusCode.UNKNOWN,
                    f"request for '{self.resource}: {len(names)}' too large: maximum request size for shared resources"
                    " is 1",
                )
            uuids = dict.fromkeys(self.devices[name].uuid for name in names)
            variable = field(
                1, field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, MOUNTED_NAMES if self.by_mounts else ",".join(uuids))
            )
            mounts = (
                field(2, field(1, f"{MOUNTED_NAMES}/{uuid}") + field(2, "/dev/null"))
                for uuid in uuids
                if self.by_mounts
            )
            response += field(1, variable + b"".join(mounts))
        return response


def watch_health(devices: dict[str, Device]) -> None:
    """Like the original, it notes one device for each GPU.

    An XID leaves that GPU's other slices and replicas on offer.
    """
    device_of_gpu = {device.index: name for name, device in devices.items()}
    events = pynvml.nvmlEventSetCreate()
    for index in device_of_gpu:
        pynvml.nvmlDeviceRegisterEvents(
            pynvml.nvmlDeviceGetHandleByIndex(index), pynvml.nvmlEventTypeXidCriticalError, events
        )
    while True:
        try:
            event = pynvml.nvmlEventSetWait_v2(events, 5000)
            if event.eventData not in HARMLESS_XIDS:
                unhealthy.add(device_of_gpu[pynvml.nvmlDeviceGetIndex(event.device)])
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_TIMEOUT:
                unhealthy.update(devices)
                time.sleep(5)


def list_strategies(config: dict[str, Any]) -> list[str]:
    """As with every flag, the environment comes before the file."""
    given = os.environ.get("DEVICE_LIST_STRATEGY") or config.get("flags", {}).get("plugin", {}).get(
        "deviceListStrategy", "envvar"
    )
    strategies: list[str] = given.split(",") if isinstance(given, str) else given
    if unknown := set(strategies) - {"envvar", "volume-mounts", "cdi-annotations", "cdi-cri"}:
        raise ValueError(f"invalid --device-list-strategy option: invalid strategy: {min(unknown)}")
    return strategies


def start() -> list[Plugin]:
    config = read_config()
    sharing = config.get("sharing", {}).get("timeSlicing")
    if sharing is not None and not sharing.get("resources"):
        raise ValueError("no resources specified")
    if sharing and any(entry["replicas"] < 2 for entry in sharing["resources"]):
        raise ValueError("number of replicas must be >= 2")
    if not SOCKETS.is_dir():
        raise ValueError(f"failed to create FS watcher for {SOCKETS}: no such file or directory")
    gpus = read_gpus()
    strategy = os.environ.get("MIG_STRATEGY") or config.get("flags", {}).get("migStrategy", "none")
    by_mounts = list_strategies(config) == ["volume-mounts"]
    plugins = [
        Plugin(resource, devices, sharing or {}, by_mounts)
        for resource, devices in resources_of(gpus, strategy).items()
    ]
    for plugin in plugins:
        threading.Thread(target=watch_health, args=(plugin.devices,), daemon=True).start()
    return plugins


def main() -> None:
    end_on_sigterm()
    try:
        plugins = start()
    except (pynvml.NVMLError, ValueError, OSError, yaml.YAMLError) as error:
        sys.exit(f"error starting plugins: {error}")
    keep_registered(plugins)
