"""The GPU resources that a new MIG layout takes away, and the pods and quotas that name them."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypedDict

from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube.client import NODES, OTHERS_UNFINISHED, PODS, Client
from ..._description import mig_layout
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model.kube import impact, quota
from ..._model.kube.objects import allocatable_gpus, full_name, has_labels, is_leaving, name_of, requested_gpus
from .placement import rules

# Another owner's plugin may add this to the name of a time-sliced resource.
SHARED = ".shared"


class Impact(TypedDict):
    """The pods and the quotas that name a resource which goes, each as namespace/name."""

    stranded_pods: list[str]
    stale_quotas: list[str]
    warnings: list[str]


def _resources_of(pool: Pool, is_operated: bool) -> set[str]:
    """The names that the pool's GPUs may have. The GPU Operator has one strategy, so there a slice may have either."""
    names = rules.described_resources(pool)
    if is_operated:
        names |= mig_layout.slice_resources(pool.mig_rules or [])
    return names | {name + SHARED for name in names}


def _offers(
    fleet: Fleet, nodes: list[Json], changing: Collection[str], operated: Collection[str]
) -> list[tuple[Json, set[str]]]:
    """Each node, with the resources that it offers once the `changing` ones have their pool's layout."""
    layouts = [(pool.selector, _resources_of(pool, pool.name in operated)) for pool in fleet.pools if pool.mig_rules]

    def afterwards(node: Json) -> set[str]:
        described = (names for selector, names in layouts if name_of(node) in changing and has_labels(node, selector))
        return next(described, None) or set(allocatable_gpus(node))

    return [(node, afterwards(node)) for node in nodes if not is_leaving(node)]


def _quotas_naming(client: Client, resources: set[str]) -> dict[str, list[str]]:
    """The quotas that grant any of the resources, with those that each grants. A limit of 0 grants nothing."""
    if not resources:
        return {}
    found = {}
    for item in client.all_of("v1", "ResourceQuota"):
        if names := sorted(name for name in resources if quota.hard(item).get(f"requests.{name}")):
            found[full_name(item)] = names
    return found


def find(client: Client, fleet: Fleet, changing: Collection[str], operated: Collection[str]) -> Impact:
    """What the new layouts strand.

    `changing` are the nodes whose layout changes, and `operated` the pools that the GPU Operator serves.
    """
    offers = _offers(fleet, list(client.each(NODES)), changing, operated) if changing else []
    gone = {name for node, names in offers for name in allocatable_gpus(node) if name not in names}
    pods = client.each(PODS, fields=OTHERS_UNFINISHED) if gone else ()
    # A pod on a node that does not change keeps its place.
    at_risk = (pod for pod in pods if not pod["spec"].get("nodeName") or pod["spec"]["nodeName"] in changing)
    stranded = {
        full_name(pod): sorted(gone & set(requested_gpus(pod)))
        for pod in impact.stranded_without(gone, at_risk, offers)
    }
    stale = _quotas_naming(client, gone - {name for __, names in offers for name in names})

    def naming(found: dict[str, list[str]]) -> str:
        return listed((f"{name} ({', '.join(found[name])})" for name in sorted(found)), 10)

    warnings = []
    if stranded:
        warnings.append(
            "With the new layout, no node offers what these pods ask for, so they cannot start again: "
            f"{naming(stranded)}. Change what they ask for."
        )
    if stale:
        warnings.append(
            f"With the new layout no node has what these quotas grant: {naming(stale)}."
            " Grant the new resources instead."
        )
    return {"stranded_pods": sorted(stranded), "stale_quotas": sorted(stale), "warnings": warnings}
