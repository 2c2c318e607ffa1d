"""One task of aks_node_pool."""

from __future__ import annotations

from dataclasses import replace

from ..._base import syntax
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._base.values import Section
from ..._clients.azure import pool_plan, pools
from ..._clients.azure.client import Arm
from ..._description import aks_pool
from ..._description.aks_pool import MIG, Wish
from ..._model.azure import images, sizes


def wish_of(params: Json) -> Wish:
    given = Section(
        {key: params[key] for key in (*aks_pool.KEYS, "mig_profile", "labels", "taints")}, "", params, separator=""
    )
    wish = aks_pool.parse(given, aks_pool.name(params["name"], "name"))
    if profile := given.optional("mig_profile", aks_pool.spelled(*sizes.MIG_COUNTS, "disabled")):
        if profile != "disabled":
            aks_pool.check_mig(params["vm_size"], "mig_profile")
        wish = replace(wish, fields={**wish.fields, MIG: None if profile == "disabled" else profile})
    labels, taints = given.optional("labels", syntax.labels), given.optional("taints", syntax.taints)
    return replace(
        wish,
        labels=labels and aks_pool.own_labels(labels, "labels"),
        taints=taints and aks_pool.own_taints(taints),
        take_over=params["take_over"],
    )


def absent(arm: Arm, name: str, confirm: str | None, check_mode: bool) -> Json:
    if confirm != name and not check_mode:
        raise FleetError(f"This deletes the pool {name}, with whatever runs on it. To go on, add confirm: {name}.")
    current = arm.get(pools.resource(arm, name))
    if current and not check_mode:
        pools.delete(arm, name)
    diff = {"before": current["properties"] if current else {}, "after": {}}
    return {"changed": bool(current), "pool": current if check_mode else None, "deferred": [], "diff": diff}


def present(arm: Arm, wish: Wish, follows_latest: bool, may_disrupt: bool, check_mode: bool) -> Json:
    allowed, warnings = pool_plan.DISRUPTIONS if may_disrupt else (), list[str]()
    if check_mode:
        pool = arm.get(pools.resource(arm, wish.name))
        plan, warnings = pools.predict(pool, wish, allowed)
    else:
        pool, plan = pools.converge(arm, wish, lambda __: allowed)
    if not (check_mode and plan.body):
        pools.require_sound(pool, wish.name)
    before, after, deferred = dict(plan.before), dict(plan.after), list(plan.deferred)
    if pool and follows_latest and images.is_behind(images.of_pool(pool), latest := pools.latest_image(arm, wish.name)):
        if may_disrupt:
            before["nodeImageVersion"], after["nodeImageVersion"] = images.of_pool(pool), latest
            pool = pool if check_mode else pools.upgrade_image(arm, pool, latest)
        else:
            deferred.append(f"move to the image {latest}")
    warnings += (
        [f"Pool {wish.name}: may_disrupt is false, so this was left: {'; '.join(deferred)}."] if deferred else []
    )
    return {
        "changed": bool(after),
        "pool": pool,
        "deferred": deferred,
        "diff": {"before": before, "after": after},
        "warnings": warnings,
    }
