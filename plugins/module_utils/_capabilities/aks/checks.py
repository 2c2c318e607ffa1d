"""An AKS node's image, and the GPU services that AKS manages on it. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model.azure import images
from ..._model.azure.identity import AGENT_POOL, IMAGE
from ..._model.checks.check import Check
from ..._model.kube.objects import condition, labels_of
from ..._model.records import image_record
from ..._verify.checks import driver_checks
from ..._verify.checks.remedies import RUN_UPGRADE
from ..._verify.model import Evidence

# AKS supports an image for this long.
OLD_DAYS = 90
DAY = 86400
# By the node's condition.
SERVICES = {"UnhealthyNvidiaDevicePlugin": "device plugin", "UnhealthyNvidiaDCGMServices": "DCGM and exporter"}


def image(evidence: Evidence, latest_images: dict[str, str]) -> Iterator[Check]:
    """The check node.image. `latest_images` is by the pool's name in Azure."""
    labels = labels_of(evidence.node)
    running = labels.get(IMAGE)
    if not running:
        return
    latest = latest_images.get(labels.get(AGENT_POOL, ""))
    built = images.built_on(running)
    days = int(evidence.time - built.timestamp()) // DAY if built else 0
    is_behind = latest and images.is_behind(running, latest)
    follows_latest = evidence.pool.aks and evidence.pool.aks["latest"]

    message = f"the node runs {running} with driver {driver_checks.version_of(evidence) or 'unknown'}"
    if days > OLD_DAYS:
        message += f", which is {days} days old"
    if is_behind:
        message += f", and the latest image is {latest}"
    if previous := image_record.read(evidence.node):
        message += f"; before the last upgrade, the pool ran {previous['image']} with driver {previous['driver']}"

    # An old image is no finding while Azure has no newer one.
    is_too_old = days > OLD_DAYS and (is_behind or not latest)
    is_due = is_too_old or (is_behind and follows_latest)
    remedy = RUN_UPGRADE if follows_latest else "Upgrade the pool's node image."
    yield evidence.check("node.image", "warn" if is_due else "pass", message, remedy)


def services(evidence: Evidence) -> Iterator[Check]:
    reported = {name: entry for kind, name in SERVICES.items() if (entry := condition(evidence.node, kind))}
    faults = [
        f"its {name}: {entry.get('message', 'unhealthy').rstrip('.')}"
        for name, entry in reported.items()
        if entry["status"] == "True"
    ]
    if faults:
        message = f"AKS reports {'; '.join(faults)}"
        yield evidence.check("plugin.managed", "fail", message, "Reboot or reimage the node.")
    elif reported:
        yield evidence.check("plugin.managed", "pass", "AKS reports its GPU services as healthy")
