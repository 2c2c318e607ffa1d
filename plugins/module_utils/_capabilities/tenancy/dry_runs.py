"""Placement, quotas and a tenant's pools, proved by what the API server answers to dry runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import ApiError, Client
from ..._description.description import Fleet
from ..._description.quota_keys import CLAIMED
from ..._description.tenancy import Tenant
from ..._model.checks.check import Check, of_namespace
from ..._model.checks.registry import CheckId
from ..._model.kube.causes import Cause
from ..._model.kube.quantities import amount
from ..._model.names import POOL
from ..._verify.checks.remedies import RUN_SITE
from . import objects
from .placement import converge as placement
from .placement import policy, rules, samples

# A policy or a quota takes a moment to come into force.
PATIENCE = 10

# What the server does with an object. With `other`, something else refused it first.
Decision = Literal["deny", "warn", "allow", "other"]
WORDS: dict[Decision, str] = {"deny": "refused", "warn": "warned of", "allow": "admitted"}


class Trial(NamedTuple):
    """An object to create in a dry run. A refusal or a warning counts only if it has the `marker`."""

    title: str
    item: Json
    marker: str
    expected: Decision


class Answer(NamedTuple):
    trial: Trial
    decision: Decision
    # The server's words, where the decision is `other`.
    reason: str = ""

    @property
    def is_expected(self) -> bool:
        # What comes after our policy, such as a full quota, may refuse a valid pod.
        if self.decision == "other":
            return self.trial.expected == "allow"
        return self.decision == self.trial.expected


def _answer(client: Client, trial: Trial) -> Answer:
    try:
        __, warnings = client.try_to_create(trial.item)
    except ApiError as error:
        if Cause.NO_RIGHT in error.causes:
            raise
        if trial.marker in str(error):
            return Answer(trial, "deny")
        return Answer(trial, "other", str(error))
    is_warned = any(trial.marker in warning for warning in warnings)
    return Answer(trial, "warn" if is_warned else "allow")


def _run(client: Client, check_id: CheckId, trials: list[Trial], proved: str) -> Check:
    """One check from all its trials. `proved` is the message of a pass."""
    wrong: list[Answer] = []
    for __ in attempts(PATIENCE, waiting_for="the admission policies to take effect"):
        answers = concurrently(lambda trial: _answer(client, trial), trials)
        wrong = [answer for answer in answers if not answer.is_expected]
        if not wrong:
            return Check(check_id, "pass", proved)
    faults = [
        f"{answer.trial.title} is {WORDS[answer.decision]}, and should be {WORDS[answer.trial.expected]}"
        for answer in wrong
        if answer.decision != "other"
    ]
    if faults:
        return Check(check_id, "fail", listed(faults, 3), RUN_SITE)
    message = f"{wrong[0].trial.title} was refused for another reason: {wrong[0].reason}"
    return Check(check_id, "unknown", message, "Allow it, or waive this check.")


def _pinned(fleet: Fleet, namespace: str) -> Json:
    """What a pod's spec needs to stay in a pool of its tenant."""
    tenant = next((tenant for tenant in fleet.tenants or [] if tenant.name == namespace), None)
    return {"nodeSelector": {POOL: tenant.pools[0]}} if tenant and tenant.pools else {}


def _misplaced(fleet: Fleet, namespace: str, gpu: dict[str, int], taint: Json) -> dict[str, Json]:
    """Objects that placement should object to, by their titles."""
    image, pinned = fleet.images["agent"], _pinned(fleet, namespace)
    intolerant = samples.spec(image, gpu, **pinned)
    without_gpu = samples.spec(image, tolerations=[taint], **pinned)
    seeing_all = samples.spec(image, container={"env": [{"name": rules.VISIBLE, "value": "all"}]})
    return {
        "a Deployment that asks for a GPU with no toleration": samples.deployment(namespace, intolerant),
        "a pod that tolerates the GPU taint and asks for no GPU": samples.pod(namespace, without_gpu),
        f"a pod that sets {rules.VISIBLE}": samples.pod(namespace, seeing_all),
    }


def _gpu_pod(fleet: Fleet, namespace: str, gpus: dict[str, int], pinned: bool = True) -> Json:
    selector = _pinned(fleet, namespace) if pinned else {}
    spec = samples.spec(fleet.images["agent"], gpus, tolerations=samples.EVERY_TAINT, **selector)
    return samples.pod(namespace, spec)


def of_placement(client: Client, fleet: Fleet, nodes: list[Json]) -> Check:
    settings = fleet.admission
    if settings.mode == "disabled" or (not settings.described and placement.mode_in_force(client) == "disabled"):
        message = "placement is disabled" if settings.described else "placement is not installed"
        return Check("placement.policy", "skipped", message)
    candidates = ["default", *(tenant.name for tenant in fleet.tenants or [])]
    namespace = next((name for name in candidates if name not in settings.exempt), None)
    if not namespace:
        return Check("placement.policy", "skipped", "default is exempt, and there is no tenant in which to try it")

    found = placement.rules_for(client, fleet, nodes)
    gpu = {found.resources[0]: 1}
    taint = rules.gpu_taints(found.every_target)[0]
    marker = f"'{policy.NAME}'"
    misplaced = [
        Trial(title, item, marker, settings.mode)
        for title, item in _misplaced(fleet, namespace, gpu, taint).items()
        if any(rules.faults(found, item))
    ]
    valid = Trial("a valid GPU pod", _gpu_pod(fleet, namespace, gpu), marker, "allow")
    objects_to = "refuses" if settings.mode == "deny" else "warns of"
    proved = f"the server {objects_to} {len(misplaced)} kinds of misplaced pod, and admits a GPU pod"
    return _run(client, "placement.policy", [*misplaced, valid], proved)


def _over_quota(client: Client, fleet: Fleet, namespace: str, key: str, count: int) -> Trial:
    """A pod is admitted whatever its claims ask for, so a device class is tried with the claim itself."""
    marker = f"{key}={count}"
    if key.endswith(CLAIMED):
        name = key.removesuffix(CLAIMED)
        claim = samples.claim(namespace, dra.version(client), name, count)
        return Trial(f"a claim with {count} {name}", claim, marker, "deny")
    name = key.removeprefix("requests.")
    return Trial(f"a pod with {count} {name}", _gpu_pod(fleet, namespace, {name: count}), marker, "deny")


def _of_quota(client: Client, fleet: Fleet, tenant: Tenant, counts: dict[str, int]) -> Check:
    """Whether each of the `counts` is refused. They are by the quota's keys, and just over its limits."""
    trials = [_over_quota(client, fleet, tenant.name, key, count) for key, count in counts.items()]
    refused = listed(f"{count} {key.removeprefix('requests.').removesuffix(CLAIMED)}" for key, count in counts.items())
    return _run(client, "tenant.quota", trials, f"its quota refuses {refused}")


def _of_pools(client: Client, fleet: Fleet, tenant: Tenant, gpu_keys: objects.GpuKeys) -> Check:
    resource = gpu_keys.resources[0].removeprefix("requests.")
    marker = f"'{policy.name_for(tenant.name)}'"
    trials = [
        Trial("a GPU pod for any pool", _gpu_pod(fleet, tenant.name, {resource: 1}, pinned=False), marker, "deny"),
        Trial("a GPU pod for its own pool", _gpu_pod(fleet, tenant.name, {resource: 1}), marker, "allow"),
    ]
    if gpu_keys.classes:
        claiming = samples.spec(fleet.images["agent"], resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
        trials.append(Trial("a pod with a claim for any pool", samples.pod(tenant.name, claiming), marker, "deny"))
    return _run(client, "tenant.pools", trials, f"its GPU pods are kept to {listed(tenant.pools)}")


def of_tenant(client: Client, fleet: Fleet, tenant: Tenant, gpu_keys: objects.GpuKeys) -> Iterator[Check]:
    limits = objects.hard_limits(tenant, gpu_keys)
    resources = sorted({*gpu_keys.resources, *(f"requests.{name}" for name in tenant.gpus)})
    limited = [key for key in (*resources, *gpu_keys.classes) if key in limits]
    if over_quota := {key: int(amount(limits[key])) + 1 for key in limited}:
        yield of_namespace(_of_quota(client, fleet, tenant, over_quota), tenant.name)
    if tenant.pools:
        yield of_namespace(_of_pools(client, fleet, tenant, gpu_keys), tenant.name)
