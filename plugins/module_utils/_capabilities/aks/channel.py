"""The cluster's node OS upgrade channel, and its maintenance window."""

from __future__ import annotations

import re
from typing import TypedDict

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Diff, Json
from ..._clients.azure import pool_plan
from ..._clients.azure.client import Arm, Write, state_of
from ..._description.aks_channel import DesiredChannel

WINDOW = "maintenanceConfigurations/aksManagedNodeOSUpgradeSchedule"


class ChannelResult(TypedDict):
    """The channel and the window afterwards."""

    changed: bool
    node_os: str
    window: Json
    diff: Diff
    warnings: list[str]


def channel_of(cluster: Json) -> str:
    return str((cluster["properties"].get("autoUpgradeProfile") or {}).get("nodeOSUpgradeChannel") or "None")


def _is_azure_linux_with_gpus(pool: Json) -> bool:
    size_and_os = f"{pool.get('vmSize')} {pool.get('osSKU')}".lower()
    return bool(re.match("standard_n.* (azurelinux|cblmariner)", size_and_os))


def _blocker(cluster: Json, desired: DesiredChannel, despite_failures: bool) -> str | None:
    """Why the channel must not be changed, and the fix."""
    before, after, properties = channel_of(cluster), desired["node_os"], cluster["properties"]
    pools = properties.get("agentPoolProfiles") or []
    if (properties.get("autoUpgradeProfile") or {}).get("upgradeChannel") == "node-image":
        return "it is locked while the cluster's upgrade channel is node-image. Change that channel first."
    azure_linux = [pool["name"] for pool in pools if _is_azure_linux_with_gpus(pool)]
    if after == "SecurityPatch" and azure_linux:
        return f"AKS has no security patches for Azure Linux with GPUs ({listed(azure_linux)}). Use NodeImage."
    if desired["reimage"]:
        return None
    if after == "Unmanaged" or (before, after) == ("Unmanaged", "None"):
        return "that reimages every node of the cluster, and evicts its jobs. To do it anyway, set reimage: true."
    failed = [pool["name"] for pool in pools if pool_plan.has_failed({"properties": pool})]
    if despite_failures or not (failed or pool_plan.has_failed(cluster)):
        return None
    culprit = f"the pool {listed(failed)}" if failed else f"the cluster, which is {state_of(cluster)}"
    return (
        f"that would retry a failed operation on {culprit}, and may drain nodes. "
        "Repair that first, or set reimage: true."
    )


def cluster_write(cluster: Json, desired: DesiredChannel, despite_failures: bool = False) -> Write | None:
    before, after = channel_of(cluster), desired["node_os"]
    if after in (None, before):
        return None
    if blocker := _blocker(cluster, desired, despite_failures):
        raise FleetError(f"The node OS channel was not changed from {before} to {after}: {blocker}")
    properties = pool_plan.without_stale(cluster["properties"])
    properties["autoUpgradeProfile"] = {**(properties.get("autoUpgradeProfile") or {}), "nodeOSUpgradeChannel": after}
    properties["agentPoolProfiles"] = list(map(pool_plan.without_stale, properties.get("agentPoolProfiles") or []))
    return Write("PUT", {**pool_plan.without_stale(cluster), "properties": properties})


def _window_of(stored: Json | None) -> Json:
    return dict((stored or {}).get("properties", {}).get("maintenanceWindow") or {})


def _window_write(stored: Json | None, wanted: Json | None) -> Write | None:
    if wanted is None:
        return None
    if not wanted:
        return Write("DELETE") if stored else None
    found: Json = {"utcOffset": "+00:00", "notAllowedDates": []}
    found |= {key: value for key, value in _window_of(stored).items() if value is not None}
    if wanted.items() <= found.items():
        return None
    # The start date that Azure filled in sets the rhythm of an interval, so it is kept.
    return Write("PUT", {"properties": {"maintenanceWindow": {**found, **wanted}}})


def _set_channel(arm: Arm, desired: DesiredChannel) -> None:
    done = arm.converge(arm.cluster, lambda current: cluster_write(current, desired) if current else None)
    if not done or pool_plan.has_failed(done):
        raise FleetError(
            f"{arm.cluster.title} is not healthy after the change of its channel. Look at its activity log in Azure."
        )


def converge(arm: Arm, desired: DesiredChannel, check_mode: bool) -> ChannelResult:
    cluster = arm.running_cluster()
    window_resource = arm.child("The maintenance window", WINDOW)
    stored = arm.get(window_resource)
    channel_change = cluster_write(cluster, desired)
    window_change = _window_write(stored, desired["window"])
    # The window goes first, so that the channel does not start outside it.
    if window_change and not check_mode:
        arm.converge(window_resource, lambda current: _window_write(current, desired["window"]))
    if channel_change and not check_mode:
        _set_channel(arm, desired)
    node_os = desired["node_os"] or channel_of(cluster)
    window = _window_of(window_change.body if window_change else stored)
    warnings = []
    if channel_change and node_os in ("NodeImage", "SecurityPatch"):
        warnings.append(f"On the channel {node_os}, Azure drains nodes by itself, and does not wait for GPU jobs.")
    before = {"node_os": channel_of(cluster), "window": _window_of(stored)}
    return ChannelResult(
        changed=bool(channel_change or window_change),
        node_os=node_os,
        window=window,
        diff=Diff(before=before, after={"node_os": node_os, "window": window}),
        warnings=warnings,
    )
