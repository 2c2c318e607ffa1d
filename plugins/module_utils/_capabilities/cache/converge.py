"""The cache across the fleet: the nodes' disks, and the way for the claims. Both are planned before either changes."""

from __future__ import annotations

from typing import TypedDict

from ..._clients.kube.readings import Readings
from ..._description import cache
from ..._description.description import Fleet
from ..._model import object_predictions, predictions
from ..._model.kube.objects import name_of
from ..._model.node.cache import DesiredCache
from ..._model.predictions import Prediction
from ..._plan.model import PoolPlan
from . import claims, nodes


class Result(TypedDict):
    """What the module fleet_cache returns."""

    changed: bool
    lines: list[str]
    claims: list[claims.Claim]
    wishes: dict[str, DesiredCache]
    warnings: list[str]
    diff: dict[str, str]
    predictions: list[Prediction]


def _claims_to_apply(pools: list[PoolPlan], clearing: claims.Plan, check_mode: bool) -> list[claims.Claim]:
    if not check_mode:
        return claims.wanted(pools)
    # The API server would refuse a dry run over a volume that is still there.
    in_the_way = set(map(name_of, clearing.remove))
    return [claim for claim in claims.wanted(pools) if claim["volume"] not in in_the_way]


def _for_new_nodes(pools: list[PoolPlan]) -> dict[str, DesiredCache]:
    return {pool.name: desired for pool in pools if (desired := cache.wanted(pool.cache))}


def converge(readings: Readings, fleet: Fleet, pools: list[PoolPlan], check_mode: bool) -> Result:
    client = readings.client
    whole_pools = not fleet.scope.limits_nodes
    clearing = claims.plan(client, pools, whole_pools)
    caches = nodes.plan(readings, pools)
    if not check_mode:
        caches = nodes.change(client, caches, fleet.rollout_timeout)
        claims.carry_out(client, clearing, fleet.rollout_timeout)
    lines = [
        *nodes.lines(caches),
        *(f"make the namespace {name}" for name in clearing.new_namespaces),
        *(f"remove {item['kind']} {name_of(item)}" for item in clearing.remove),
    ]
    return {
        "changed": bool(lines),
        "lines": lines,
        "predictions": [
            *nodes.predict(caches),
            *(predictions.change("add", "cluster", "Namespace", name) for name in clearing.new_namespaces),
            *map(object_predictions.removal, clearing.remove),
        ],
        "claims": _claims_to_apply(pools, clearing, check_mode),
        "wishes": _for_new_nodes(pools) if whole_pools else {},
        "warnings": nodes.warnings(caches) + clearing.warnings,
        "diff": {"before": "", "after": "".join(f"{line}\n" for line in lines)},
    }
