"""Stands in for the node problem detector of a managed GPU node on AKS: a condition for each of two services."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

UNITS = {"UnhealthyNvidiaDevicePlugin": "nvidia-device-plugin", "UnhealthyNvidiaDCGMServices": "nvidia-dcgm-exporter"}


def report(condition: str, unhealthy: bool) -> None:
    config = json.loads(Path("/etc/kubernetes/kube-proxy.kubeconfig").read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    text = {
        "reason": condition if unhealthy else condition.replace("Unh", "H"),
        "message": f"{UNITS[condition]} is {'not ' * unhealthy}active",
    }
    entry = {"type": condition, "status": str(unhealthy), "lastHeartbeatTime": now, "lastTransitionTime": now, **text}
    request = urllib.request.Request(
        f"{cluster['server']}/api/v1/nodes/{socket.gethostname()}/status",
        json.dumps({"status": {"conditions": [entry]}}).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/strategic-merge-patch+json"},
        method="PATCH",
    )
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    urllib.request.urlopen(request, context=tls, timeout=5).close()


def main() -> None:
    reported: dict[str, bool] = {}
    while True:
        states = subprocess.run(
            ["systemctl", "is-active", *UNITS.values()], capture_output=True, text=True, check=False
        ).stdout.split()
        for condition, unhealthy in zip(UNITS, (state != "active" for state in states), strict=True):
            # The node may not be registered yet.
            with contextlib.suppress(OSError):
                if reported.get(condition) != unhealthy:
                    report(condition, unhealthy)
                    reported[condition] = unhealthy
        time.sleep(1)


if __name__ == "__main__":
    main()
