"""Clearing the way for the claims, which the nvme_cache role applies. A claim and its volume only point at a folder, and hold no data."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import UNFINISHED, Client
from ..._model.kube.objects import full_name, labels_of, name_of
from ..._model.names import CACHE_SCOPE, POOL, SCOPE


def wanted(pools: list[Json]) -> list[Json]:
    return [
        {
            "pool": pool["name"],
            "namespace": namespace,
            "name": f"gpu-cache-{pool['name']}",
            "volume": f"gpufleet-cache.{pool['name']}.{namespace}",
            "path": f"{pool['cache']['path']}/namespaces/{namespace}",
            "expressions": [
                {"key": key, "operator": "In", "values": [value]} for key, value in sorted(pool["selector"].items())
            ],
        }
        for pool in pools
        if pool["cache"] and pool["cache"]["state"] == "present"
        for namespace in pool["cache"]["namespaces"]
    ]


@dataclass
class Plan:
    remove: list[Json] = field(default_factory=list)
    new_namespaces: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _fits(volume: Json, claim: Json) -> bool:
    """A volume's path and nodes cannot be changed, and one whose claim was deleted never binds again."""
    terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    released = volume.get("status", {}).get("phase") in ("Released", "Failed")
    return (volume["spec"]["hostPath"]["path"], terms, released) == (
        claim["path"],
        [{"matchExpressions": claim["expressions"]}],
        False,
    )


def claim_names(pod: Json) -> set[str]:
    """The full names of the claims that the pod mounts."""
    claims = (
        volume["persistentVolumeClaim"]
        for volume in pod["spec"].get("volumes", [])
        if "persistentVolumeClaim" in volume
    )
    return {f"{pod['metadata']['namespace']}/{claim['claimName']}" for claim in claims}


def claim_of(client: Client, item: Json) -> Json | None:
    """A claim itself, or the one through which pods reach a volume, whoever made it."""
    if item["kind"] == "PersistentVolumeClaim":
        return item
    reference = item["spec"].get("claimRef")
    claim = reference and client.get(
        f"/api/v1/namespaces/{reference['namespace']}/persistentvolumeclaims/{reference['name']}"
    )
    return claim if claim and claim["spec"].get("volumeName") == name_of(item) else None


def users(client: Client, claim: Json | None) -> list[Json]:
    """The unfinished pods that mount the claim, also those that have no node yet."""
    if not claim:
        return []
    pods = client.each(f"/api/v1/namespaces/{claim['metadata']['namespace']}/pods", fields=UNFINISHED)
    return [pod for pod in pods if full_name(claim) in claim_names(pod)]


def _refuse_if_used(client: Client, volume: Json, fate: str) -> None:
    claim = claim_of(client, volume)
    if claim and (pods := users(client, claim)):
        raise FleetError(
            f"The claim {full_name(claim)} must {fate}, and {listed(map(full_name, pods))} uses it. End that first."
        )


def plan(client: Client, pools: list[Json], whole_pools: bool) -> Plan:
    claims, result = {claim["volume"]: claim for claim in wanted(pools)}, Plan()
    caches = {pool["name"]: pool["cache"] for pool in pools}
    ours = apply.find_ours(client, ("v1/PersistentVolumeClaim", "v1/PersistentVolume"), {SCOPE: CACHE_SCOPE})
    for volume in (item for item in ours if item["kind"] == "PersistentVolume" and caches.get(labels_of(item)[POOL])):
        claim, reference = claims.get(name_of(volume)), volume["spec"]["claimRef"]
        title = f"{reference['namespace']}/{reference['name']}"
        if not claim and caches[labels_of(volume)[POOL]]["state"] == "present":
            result.warnings.append(
                f"The claim {title} has left the description, and stays. Delete it and the volume {name_of(volume)}"
                " when you are done."
            )
        elif not _fits(volume, claim) if claim else whole_pools:
            if not whole_pools:
                raise FleetError(
                    f"The claim {title} must be made anew for the whole pool. Run without gpufleet_only_nodes."
                )
            bound = [item for item in ours if item["spec"].get("volumeName") == name_of(volume)]
            _refuse_if_used(client, volume, "be made anew" if claim else "go")
            result.remove += [*bound, volume]
    result.new_namespaces = [
        name
        for name in sorted({claim["namespace"] for claim in claims.values()})
        if not client.get(f"/api/v1/namespaces/{name}")
    ]
    return result


def carry_out(client: Client, planned: Plan, seconds: float) -> None:
    for name in planned.new_namespaces:
        # With no label of ours: it is the user's from here on.
        client.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    # The nodes' work since the plan may have taken minutes.
    for volume in (item for item in planned.remove if item["kind"] == "PersistentVolume"):
        _refuse_if_used(client, volume, "be removed")
    paths = list(map(client.path_of, planned.remove))
    for path in paths:
        client.delete(path)
    if not any(not any(map(client.get, paths)) for __ in attempts(seconds)):
        raise FleetError(
            f"{listed(map(name_of, planned.remove))} is not gone after {seconds:.0f} s. Delete the finished pods that"
            " name the claim."
        )
