"""Stands in for AMD's device-metrics-exporter. Every metric is a gauge, and an idle GPU has empty pod labels."""

import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc

from . import pod_mapper
from .amd_gpus import HEALTH_SERVICE, HEALTH_SOCKET, MODULE, TOTAL_MB, Gpu, usable_gpus
from .gpus import end_on_sigterm, is_admin
from .pod_mapper import Labels
from .wire import field

CONFIG = Path("/etc/metrics/config.json")
KUBELET = "/var/lib/kubelet/pod-resources/kubelet.sock"


def read_config() -> dict[str, Any]:
    """A file that cannot be read means the defaults."""
    try:
        return dict(json.loads(CONFIG.read_text()))
    except (OSError, ValueError):
        return {}


class Meter:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.read_at, self.microjoules = gpu, time.monotonic(), 0

    def values(self) -> dict[str, int]:
        now, earlier, self.read_at = self.gpu.readings(), self.read_at, time.monotonic()
        self.microjoules += round(now["watts"] * (self.read_at - earlier) * 1e6)
        # An MI300X has no edge temperature and no average power.
        return {
            "gpu_gfx_activity": now["gfx"],
            "gpu_umc_activity": now["umc"],
            "gpu_used_vram": now["used"],
            "gpu_free_vram": now["free"],
            "gpu_total_vram": TOTAL_MB,
            "gpu_power_usage": now["watts"],
            "gpu_package_power": now["watts"],
            "gpu_energy_consumed": self.microjoules,
            "gpu_junction_temperature": now["hotspot"],
            "gpu_memory_temperature": now["memory_temperature"],
            "gpu_ecc_correct_total": 0,
            "gpu_ecc_uncorrect_total": now["uncorrectable"],
            "gpu_health": int(not now["uncorrectable"]),
        }


def _labels(index: int, gpu: Gpu, pod: Labels, wanted: list[str]) -> Labels:
    optional = {"gpu_uuid": gpu.uuid, "driver_version": (MODULE / "version").read_text().strip(), "card_vendor": "AMD"}
    return {
        "gpu_id": str(index),
        "card_model": gpu.read("product_name"),
        "serial_number": gpu.read("serial_number"),
        "hostname": os.environ.get("NODE_NAME") or socket.gethostname(),
        "gpu_partition_id": "0",
        "gpu_compute_partition_type": "spx",
        "gpu_memory_partition_type": "nps1",
        "deployment_mode": "baremetal",
        **{
            name: pod.get(name, "") for name in ("pod", "namespace", "container", "job_id", "job_user", "job_partition")
        },
        **{name: value for name, value in optional.items() if name.upper() in map(str.upper, wanted)},
    }


def render(meters: list[Meter]) -> str:
    config = read_config()
    prefix, settings = config.get("CommonConfig", {}).get("MetricsFieldPrefix", ""), config.get("GPUConfig", {})
    holders = pod_mapper.holders_of(KUBELET, lambda resource: resource.startswith("amd.com/"))
    extra = settings.get("ExtraPodLabels", {})
    metadata = pod_mapper.pod_metadata() if extra and holders else {}
    families = {"gpu_nodes_total": [({"hostname": os.environ.get("NODE_NAME") or socket.gethostname()}, len(meters))]}
    for index, meter in enumerate(meters if MODULE.exists() else []):
        pod = holders.get(meter.gpu.address, [{}])[-1]
        own = metadata.get((pod.get("namespace", ""), pod.get("pod", "")), {}).get("labels", {})
        labels = _labels(index, meter.gpu, pod, settings.get("Labels", [])) | {
            name.lower(): own.get(key, "") for name, key in extra.items()
        }
        for name, value in meter.values().items():
            families.setdefault(name, []).append((labels, value))
    lines = []
    for name, samples in families.items():
        if name.upper() in map(str.upper, settings.get("Fields") or [name]):
            lines += [f"# HELP {prefix}{name} {name}", f"# TYPE {prefix}{name} gauge"]
            for labels, value in samples:
                lines.append(
                    f"{prefix}{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in sorted(labels.items()))}}}"
                    f" {value}"
                )
    return "".join(f"{line}\n" for line in lines)


def serve_health(gpus: list[Gpu]) -> Any:
    """One uncorrectable error makes a GPU unhealthy."""

    def state(index: int, gpu: Gpu) -> bytes:
        health = "unhealthy" if gpu.readings()["uncorrectable"] else "healthy"
        return field(1, str(index)) + field(2, gpu.uuid) + field(3, health) + field(5, gpu.address)

    def listing(*_: object) -> bytes:
        return b"".join(field(1, state(index, gpu)) for index, gpu in enumerate(gpus))

    HEALTH_SOCKET.parent.mkdir(parents=True, exist_ok=True)
    HEALTH_SOCKET.unlink(missing_ok=True)
    methods = {"List": grpc.unary_unary_rpc_method_handler(listing)}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(HEALTH_SERVICE, methods)])
    server.add_insecure_port(f"unix://{HEALTH_SOCKET}")
    server.start()
    return server


def main() -> None:
    end_on_sigterm()
    # A mount of /dev shows the device files, and only a privileged container may open them.
    if not is_admin() or not (meters := [Meter(gpu) for gpu in usable_gpus()]):
        sys.exit("gpuagent: failed to initialize the amd-smi library: no GPU is accessible")
    has_health = read_config().get("CommonConfig", {}).get("HealthService", {"Enable": True}).get("Enable")
    # A server that nothing refers to is stopped.
    _health_server = serve_health([meter.gpu for meter in meters]) if has_health else None

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = render(meters) if self.path == "/metrics" else "404 page not found\n"
            self.send_response(200 if self.path == "/metrics" else 404)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    ThreadingHTTPServer(
        ("", int(os.environ.get("METRICS_EXPORTER_PORT") or read_config().get("ServerPort") or 5000)), Handler
    ).serve_forever()
