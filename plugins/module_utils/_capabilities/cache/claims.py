"""Clearing the way for the claims, which the nvme_cache role applies.

A claim and its volume only point at a folder, and hold no data.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypedDict

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import UNFINISHED, Client
from ..._model.kube.objects import full_name, labels_of, name_of
from ..._model.names import CACHE_SCOPE, POOL, SCOPE
from ..._plan.model import PoolPlan


class Claim(TypedDict):
    """A namespace's claim on a pool's cache, as the role's template takes it."""

    pool: str
    namespace: str
    name: str
    volume: str
    path: str
    # The volume's node affinity.
    expressions: list[Json]


@dataclass
class Plan:
    """What must happen before the claims can be applied. `remove` has each claim before its volume."""

    remove: list[Json] = field(default_factory=list)
    new_namespaces: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _claim(pool: PoolPlan, cache_path: str, namespace: str) -> Claim:
    selector = sorted(pool.selector.items())
    return {
        "pool": pool.name,
        "namespace": namespace,
        "name": f"gpu-cache-{pool.name}",
        "volume": f"gpufleet-cache.{pool.name}.{namespace}",
        "path": f"{cache_path}/namespaces/{namespace}",
        "expressions": [{"key": key, "operator": "In", "values": [value]} for key, value in selector],
    }


def wanted(pools: list[PoolPlan]) -> list[Claim]:
    return [
        _claim(pool, pool.cache["path"], namespace)
        for pool in pools
        if pool.cache and pool.cache["state"] == "present"
        for namespace in pool.cache["namespaces"]
    ]


def _fits(volume: Json, claim: Claim) -> bool:
    """Whether a volume can stay. Its path and nodes cannot be changed, and a released one never binds again."""
    if volume.get("status", {}).get("phase") in ("Released", "Failed"):
        return False
    terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return bool(
        volume["spec"]["hostPath"]["path"] == claim["path"] and terms == [{"matchExpressions": claim["expressions"]}]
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
    if not reference:
        return None
    claim = client.get(f"/api/v1/namespaces/{reference['namespace']}/persistentvolumeclaims/{reference['name']}")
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
            f"The claim {full_name(claim)} must {fate}, and {listed(map(full_name, pods))} uses it. "
            "Stop those pods first."
        )


def plan(client: Client, pools: list[PoolPlan], whole_pools: bool) -> Plan:
    """What stands in the way of the claims. Only a run on `whole_pools` removes any, since all nodes share them."""
    result = Plan()
    claims = {claim["volume"]: claim for claim in wanted(pools)}
    caches = {pool.name: pool.cache for pool in pools}
    ours = apply.find_ours(client, ("v1/PersistentVolumeClaim", "v1/PersistentVolume"), {SCOPE: CACHE_SCOPE})

    def remove(volume: Json, fate: str) -> None:
        _refuse_if_used(client, volume, fate)
        bound = [item for item in ours if item["spec"].get("volumeName") == name_of(volume)]
        result.remove += [*bound, volume]

    for volume in (item for item in ours if item["kind"] == "PersistentVolume"):
        cache = caches.get(labels_of(volume)[POOL])
        claim = claims.get(name_of(volume))
        if not cache or (claim and _fits(volume, claim)):
            continue
        reference = volume["spec"]["claimRef"]
        title = f"{reference['namespace']}/{reference['name']}"
        if claim and not whole_pools:
            raise FleetError(
                f"The claim {title} must be recreated for the whole pool. Run without gpufleet_only_nodes."
            )
        if claim:
            remove(volume, "be made anew")
        elif cache["state"] == "present":
            result.warnings.append(
                f"The claim {title} is no longer in the description, and was not deleted. "
                f"Delete it and the volume {name_of(volume)} when you are done."
            )
        elif whole_pools:
            remove(volume, "go")
    namespaces = sorted({claim["namespace"] for claim in claims.values()})
    result.new_namespaces = [name for name in namespaces if not client.get(f"/api/v1/namespaces/{name}")]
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
    for __ in attempts(seconds, waiting_for="the cache's claims and volumes to be deleted"):
        if not any(map(client.get, paths)):
            return
    raise FleetError(
        f"{listed(map(name_of, planned.remove))} is not gone after {seconds:.0f} s."
        " Delete the finished pods that name the claim."
    )
