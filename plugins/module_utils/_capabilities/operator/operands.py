"""Waiting for the GPU Operator's DaemonSets to take up new settings."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube import rollout
from ..._clients.kube.client import Client
from ..._model.kube.objects import name_of
from ..._plan.gpu_operator import Operator
from . import driver
from .spec import COUNTERS_CONFIG, HOST_PID, LAYOUTS_CONFIG, SHARING_CONFIG, TOLERATIONS, VERSION

EXPORTER = "nvidia-dcgm-exporter"
# Each DaemonSet but the driver's, and the setting that names its ConfigMap.
CONFIG_OF = {
    "nvidia-device-plugin-daemonset": SHARING_CONFIG,
    EXPORTER: COUNTERS_CONFIG,
    "nvidia-dcgm-exporter-dra": COUNTERS_CONFIG,
    "nvidia-mig-manager": LAYOUTS_CONFIG,
}
RECONCILE_SECONDS = 60


def _daemon_sets(client: Client, operator: Operator) -> list[Json]:
    items = client.all_of("apps/v1", "DaemonSet", operator.namespace or "")
    return [item for item in items if name_of(item) in CONFIG_OF or name_of(item).startswith(driver.DAEMON_SET)]


def _has_settings(daemon_set: Json, values: Json) -> bool:
    name, template = name_of(daemon_set), daemon_set["spec"]["template"]
    tolerations = template["spec"].get("tolerations", [])
    if not all(entry in tolerations for entry in values.get(TOLERATIONS, [])):
        return False
    if name.startswith(driver.DAEMON_SET):
        return driver.has_version(template, values.get(VERSION))
    if name == EXPORTER and values.get(HOST_PID) and not template["spec"].get("hostPID"):
        return False
    config_map = values.get(CONFIG_OF[name])
    return not config_map or config_map in str(template)


def wait(client: Client, operator: Operator, values: Json, seconds: float) -> list[str]:
    """Waits until the DaemonSets have these values, and then for their roll-outs. Returns the roll-outs' warnings."""
    items: list[Json] = []
    stale: list[str] = []
    for __ in attempts(RECONCILE_SECONDS, waiting_for="the GPU Operator to update its DaemonSets"):
        items = _daemon_sets(client, operator)
        stale = [name_of(item) for item in items if not _has_settings(item, values)]
        if not stale and any(item.get("status", {}).get("desiredNumberScheduled") for item in items):
            break
    if stale:
        raise FleetError(f"The GPU Operator has not updated {listed(stale)} after {RECONCILE_SECONDS} s. Read its log.")
    return rollout.wait(client, items, seconds)
