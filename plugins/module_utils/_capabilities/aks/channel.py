"""The cluster's node OS upgrade channel, and its maintenance window."""

from __future__ import annotations

import re

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.azure import pool_plan
from ..._clients.azure.client import Arm, Write, state_of

WINDOW = "maintenanceConfigurations/aksManagedNodeOSUpgradeSchedule"


def _channel_of(cluster: Json) -> str:
    return str((cluster["properties"].get("autoUpgradeProfile") or {}).get("nodeOSUpgradeChannel") or "None")


def cluster_write(cluster: Json, wish: Json, despite_failures: bool = False) -> Write | None:
    before, after, properties = _channel_of(cluster), wish["node_os"], cluster["properties"]
    if after in (None, before):
        return None
    profiles, profile = properties.get("agentPoolProfiles") or [], properties.get("autoUpgradeProfile") or {}
    change = f"The node OS channel was not changed from {before} to {after}"
    if profile.get("upgradeChannel") == "node-image":
        raise FleetError(f"{change}: the cluster's upgrade channel node-image locks it. Change that first.")
    azure_linux = [
        pool["name"]
        for pool in profiles
        if re.match("standard_n.* (azurelinux|cblmariner)", f"{pool.get('vmSize')} {pool.get('osSKU')}".lower())
    ]
    if after == "SecurityPatch" and azure_linux:
        raise FleetError(
            f"{change}: AKS has no security patches for Azure Linux with GPUs ({listed(azure_linux)}). Use NodeImage."
        )
    if not wish["reimage"] and (after == "Unmanaged" or (before, after) == ("Unmanaged", "None")):
        raise FleetError(
            f"{change}: that reimages every node of the cluster, and evicts its jobs. To do it anyway, set reimage:"
            " true."
        )
    failed = [pool["name"] for pool in profiles if pool_plan.has_failed({"properties": pool})]
    if not (wish["reimage"] or despite_failures) and (failed or pool_plan.has_failed(cluster)):
        culprit = f"the pool {listed(failed)}" if failed else f"the cluster, which is {state_of(cluster)}"
        raise FleetError(
            f"{change}: that would take up a failed operation on {culprit}, and may drain nodes. Repair that first, or"
            " set reimage: true."
        )
    changes = {
        "autoUpgradeProfile": {**profile, "nodeOSUpgradeChannel": after},
        "agentPoolProfiles": list(map(pool_plan.without_stale, profiles)),
    }
    return Write(
        "PUT", {**pool_plan.without_stale(cluster), "properties": {**pool_plan.without_stale(properties), **changes}}
    )


def _window_of(stored: Json | None) -> Json:
    return dict((stored or {}).get("properties", {}).get("maintenanceWindow") or {})


def _window_write(stored: Json | None, wanted: Json | None) -> Write | None:
    if not wanted:
        return Write("DELETE") if stored and wanted is not None else None
    found = {
        "utcOffset": "+00:00",
        "notAllowedDates": [],
        **{key: value for key, value in _window_of(stored).items() if value is not None},
    }
    # The start date that Azure filled in sets the rhythm of an interval, so it is kept.
    return (
        None
        if wanted.items() <= found.items()
        else Write("PUT", {"properties": {"maintenanceWindow": {**found, **wanted}}})
    )


def converge(arm: Arm, wish: Json, check_mode: bool) -> Json:
    cluster, window = arm.running_cluster(), arm.child("The maintenance window", WINDOW)
    stored = arm.get(window)
    of_cluster, of_window = cluster_write(cluster, wish), _window_write(stored, wish["window"])
    # The window goes first, so that the channel does not start outside it.
    if of_window and not check_mode:
        arm.converge(window, lambda current: _window_write(current, wish["window"]))
    if of_cluster and not check_mode:
        done = arm.converge(arm.cluster, lambda current: cluster_write(current, wish) if current else None)
        if not done or pool_plan.has_failed(done):
            raise FleetError(
                f"{arm.cluster.title} is not sound after the change of its channel. Look at its activity log in Azure."
            )
    before = {"node_os": _channel_of(cluster), "window": _window_of(stored)}
    after = {
        "node_os": wish["node_os"] or before["node_os"],
        "window": _window_of(of_window.body) if of_window else before["window"],
    }
    automatic = of_cluster and after["node_os"] in ("NodeImage", "SecurityPatch")
    warnings = (
        [f"On the channel {after['node_os']}, Azure drains nodes by itself, and does not wait for GPU jobs."]
        if automatic
        else []
    )
    return {
        "changed": bool(of_cluster or of_window),
        **after,
        "diff": {"before": before, "after": after},
        "warnings": warnings,
    }
