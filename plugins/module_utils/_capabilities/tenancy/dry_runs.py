"""Placement, quotas and a tenant's pools, proved by what the API server answers to dry runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model.kube.causes import Cause
from ..._model.names import POOL
from ..._verify.model import Check
from .placement import cluster as placement
from .placement import policy, rules, samples

RUN_SITE = "Run the site playbook."
# A policy or a quota takes a moment to come into force.
PATIENCE = 10


class Trial(NamedTuple):
    """`marker` is in the server's refusal or warning, if `expected` is `deny` or `warn`. With `allow` it must be in neither."""

    title: str
    item: Json
    marker: str
    expected: str


def _answer(client: Client, trial: Trial) -> tuple[str, str]:
    """`deny`, `warn` or `allow`; or `other`, with the reason, where something else refused it first."""
    try:
        __, warnings = client.try_to_create(trial.item)
    except ApiError as error:
        if Cause.NO_RIGHT in error.causes:
            raise
        return ("deny", "") if trial.marker in str(error) else ("other", str(error))
    return "warn" if any(trial.marker in warning for warning in warnings) else "allow", ""


def _run(client: Client, check_id: str, subject: str, trials: list[Trial], sound: str) -> Check:
    words = {"deny": "refused", "warn": "warned of", "allow": "admitted"}
    wrong: list[tuple[Trial, str, str]] = []
    for __ in attempts(PATIENCE):
        answers = zip(trials, concurrently(lambda trial: _answer(client, trial), trials), strict=True)
        # What comes after our policy, such as a full quota, may refuse a sound pod.
        wrong = [
            (trial, got, why)
            for trial, (got, why) in answers
            if got != trial.expected and (trial.expected, got) != ("allow", "other")
        ]
        if not wrong:
            return Check(check_id, "pass", f"{subject}{sound}")
    if certain := [
        f"{trial.title} is {words[got]}, and should be {words[trial.expected]}"
        for trial, got, __ in wrong
        if got != "other"
    ]:
        return Check(check_id, "fail", f"{subject}{listed(certain, 3)}", RUN_SITE)
    return Check(
        check_id,
        "unknown",
        f"{subject}{wrong[0][0].title} was refused for another reason: {wrong[0][2]}",
        "Allow it, or waive this check.",
    )


def _pinned(fleet: Fleet, namespace: str) -> Json:
    tenant = next((tenant for tenant in fleet.tenants or [] if tenant.name == namespace), None)
    return {"nodeSelector": {POOL: tenant.pools[0]}} if tenant and tenant.pools else {}


def of_placement(client: Client, fleet: Fleet) -> Check:
    settings, image = fleet.admission, fleet.images["agent"]
    if settings.mode == "disabled" or (not settings.described and placement.mode_in_force(client) == "disabled"):
        return Check(
            "placement.policy",
            "skipped",
            "placement is disabled" if settings.described else "placement is not installed",
        )
    namespace = next(
        (name for name in ("default", *(tenant.name for tenant in fleet.tenants or [])) if name not in settings.exempt),
        None,
    )
    if not namespace:
        return Check("placement.policy", "skipped", "default is exempt, and there is no tenant in which to try it")
    found, pinned = placement.read_rules(client, fleet), _pinned(fleet, namespace)
    gpu, taint = {found.resources[0]: 1}, rules.gpu_taints(found.every_target)[0]
    bad = {
        "a Deployment that asks for a GPU with no toleration": samples.deployment(
            namespace, samples.spec(image, gpu, **pinned)
        ),
        "a pod that tolerates the GPU taint and asks for no GPU": samples.pod(
            namespace, samples.spec(image, tolerations=[taint], **pinned)
        ),
        f"a pod that sets {rules.VISIBLE}": samples.pod(
            namespace, samples.spec(image, container={"env": [{"name": rules.VISIBLE, "value": "all"}]})
        ),
    }
    marker = f"'{policy.NAME}'"
    trials = [
        Trial(title, item, marker, settings.mode) for title, item in bad.items() if any(rules.faults(found, item))
    ]
    good = samples.pod(namespace, samples.spec(image, gpu, tolerations=samples.EVERY_TAINT, **pinned))
    sound = (
        f"the server {'refuses' if settings.mode == 'deny' else 'warns of'} {len(trials)} kinds of misplaced pod, and"
        " admits a GPU pod"
    )
    return _run(client, "placement.policy", "", [*trials, Trial("a sound GPU pod", good, marker, "allow")], sound)


def of_tenant(client: Client, fleet: Fleet, tenant: Tenant, resources: list[str]) -> Iterator[Check]:
    def asking(name: str, count: int, **more: Any) -> Json:
        return samples.pod(
            tenant.name, samples.spec(fleet.images["agent"], {name: count}, tolerations=samples.EVERY_TAINT, **more)
        )

    if tenant.gpus:
        counts = {name: tenant.gpus.get(name, 0) + 1 for name in sorted({*resources, *tenant.gpus})}
        pinned = _pinned(fleet, tenant.name)
        trials = [
            Trial(f"a pod with {count} {name}", asking(name, count, **pinned), f"requests.{name}={count}", "deny")
            for name, count in counts.items()
        ]
        yield _run(
            client,
            "tenant.quota",
            f"{tenant.name}: ",
            trials,
            f"its quota refuses {listed(f'{count} {name}' for name, count in counts.items())}",
        )
    if tenant.pools:
        marker = f"'{policy.name_for(tenant.name)}'"
        trials = [
            Trial("a GPU pod for any pool", asking(resources[0], 1), marker, "deny"),
            Trial(
                "a GPU pod for its own pool", asking(resources[0], 1, **_pinned(fleet, tenant.name)), marker, "allow"
            ),
        ]
        yield _run(
            client, "tenant.pools", f"{tenant.name}: ", trials, f"its GPU pods are kept to {listed(tenant.pools)}"
        )
