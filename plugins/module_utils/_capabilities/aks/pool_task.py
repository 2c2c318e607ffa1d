"""One task of aks_node_pool."""

from __future__ import annotations

from dataclasses import replace

from ..._base import syntax
from ..._base.errors import FleetError
from ..._base.types import Diff, ModuleResult, Params
from ..._base.values import Section
from ..._clients.azure import pool_plan, pools
from ..._clients.azure.client import Arm
from ..._description import aks_pool
from ..._description.aks_pool import MIG, DesiredPool
from ..._model.azure import images, sizes


def desired_pool(params: Params) -> DesiredPool:
    keys = (*aks_pool.KEYS, "mig_profile", "labels", "taints")
    given = Section({key: params[key] for key in keys}, "", keys, separator="")
    desired = aks_pool.parse(given, aks_pool.name(params["name"], "name"))
    if profile := given.optional("mig_profile", aks_pool.spelled(*sizes.MIG_COUNTS, "disabled")):
        if profile != "disabled":
            aks_pool.check_mig(params["vm_size"], "mig_profile")
        desired = replace(desired, fields={**desired.fields, MIG: None if profile == "disabled" else profile})
    labels, taints = given.optional("labels", syntax.labels), given.optional("taints", syntax.taints)
    return replace(
        desired,
        labels=labels and aks_pool.own_labels(labels, "labels"),
        taints=taints and aks_pool.own_taints(taints),
        take_over=params["take_over"],
    )


def absent(arm: Arm, name: str, confirm: str | None, check_mode: bool) -> ModuleResult:
    if confirm != name and not check_mode:
        raise FleetError(f"This deletes the pool {name}, with whatever runs on it. To go on, add confirm: {name}.")
    current = arm.get(pools.resource(arm, name))
    if current and not check_mode:
        pools.delete(arm, name)
    diff = Diff(before=current["properties"] if current else {}, after={})
    return {"changed": bool(current), "pool": current if check_mode else None, "deferred": [], "diff": diff}


def present(arm: Arm, desired: DesiredPool, follows_latest: bool, may_disrupt: bool, check_mode: bool) -> ModuleResult:
    allowed = pool_plan.DISRUPTIONS if may_disrupt else ()
    warnings: list[str] = []
    if check_mode:
        pool = arm.get(pools.resource(arm, desired.name))
        plan, warnings = pools.predict(pool, desired, allowed)
    else:
        pool, plan = pools.converge(arm, desired, lambda __: allowed)
    if not (check_mode and plan.body):
        pools.require_healthy(pool, desired.name)
    before, after, deferred = dict(plan.before), dict(plan.after), list(plan.deferred)
    if (
        pool
        and follows_latest
        and images.is_behind(images.of_pool(pool), latest := pools.latest_image(arm, desired.name))
    ):
        if may_disrupt:
            before["nodeImageVersion"], after["nodeImageVersion"] = images.of_pool(pool), latest
            if not check_mode:
                pool = pools.upgrade_image(arm, pool, latest)
        else:
            deferred.append(f"move to the image {latest}")
    if deferred:
        warnings.append(
            f"Pool {desired.name}: may_disrupt is false, so these changes were not made: {'; '.join(deferred)}."
        )
    return {
        "changed": bool(after),
        "pool": pool,
        "deferred": deferred,
        "diff": Diff(before=before, after=after),
        "warnings": warnings,
    }
