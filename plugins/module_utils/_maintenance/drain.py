"""Evicting a node's pods, within their disruption budgets, and only if their replacements would be admitted."""

from __future__ import annotations

from collections.abc import Callable

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import ApiError, Client, pod_path
from .._model.kube.causes import Cause
from .._model.kube.objects import controller_of, full_name, matches_selector, name_of
from . import quotas
from .occupants import Occupants

# The fields of a pod's spec that its controller leaves to the API server and the scheduler.
FILLED_IN = ("nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead")


class NoRight(FleetError):
    """The account lacks a right, which says nothing of the pod."""


class Blocked(FleetError):
    """In a dry run, the eviction of these pods was refused."""

    def __init__(self, text: str, pods: list[Json]) -> None:
        super().__init__(text)
        self.pods = pods


def read_budgets(client: Client) -> list[Json]:
    return client.all_of("policy/v1", "PodDisruptionBudget")


def _covers(budget: Json, pod: Json) -> bool:
    if budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False
    selector = budget["spec"].get("selector")
    return selector is not None and matches_selector(pod, selector)


def budgets_of(pod: Json, budgets: list[Json]) -> list[str]:
    """The full names of the disruption budgets that cover the pod."""
    return [full_name(budget) for budget in budgets if _covers(budget, pod)]


def _replacement_of(pod: Json) -> Json:
    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations") if key in pod["metadata"]}
    metadata["generateName"] = f"{name_of(pod)[:50].rstrip('-.')}-"
    return {"metadata": metadata, "spec": {key: value for key, value in pod["spec"].items() if key not in FILLED_IN}}


def check_replacement(client: Client, pod: Json) -> None:
    """Refuses the eviction of a pod that could not come back, as under an admission policy that is newer than it."""
    try:
        client.request("POST", pod_path(pod).rpartition("/")[0], _replacement_of(pod), dryRun="All")
    except ApiError as error:
        not_evicted = f"{full_name(pod)} was not evicted"
        if Cause.NO_RIGHT in error.causes:
            raise NoRight(f"{not_evicted}, since a dry run of its replacement failed: {error}") from None
        if Cause.QUOTA_FULL not in error.causes:
            raise FleetError(f"{not_evicted}, since its replacement would be refused: {error}") from None
        # The pod itself still counts against its quota, so the server's answer alone says nothing.
        if why := quotas.shut_out(client, [pod]).get(full_name(pod)):
            raise FleetError(f"{not_evicted}, since it could not come back: {why} ({quotas.REMEDY}).") from None


def evict(client: Client, pod: Json, dry_run: bool = False) -> ApiError | None:
    """Asks once. Returns the refusal, if there is one."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name_of(pod)},
        "deleteOptions": options,
    }
    try:
        client.request("POST", f"{pod_path(pod)}/eviction", eviction, tries=1, dryRun="All" if dry_run else None)
    except ApiError as error:
        if Cause.NO_RIGHT in error.causes:
            raise NoRight(f"{full_name(pod)} was not evicted: {error}") from None
        if error.status in (401, 403):
            raise
        return error
    return None


def _has_gone(refusal: ApiError) -> bool:
    return refusal.status in (404, 409)


def _why_it_stays(pod: Json, refusal: ApiError | None, budgets: list[Json]) -> str:
    if not refusal:
        return f"{full_name(pod)} (it has not ended)"
    if guards := budgets_of(pod, budgets):
        return f"{full_name(pod)} (held by the disruption budget {listed(guards)})"
    return f"{full_name(pod)} ({refusal})"


def _allows_no_eviction(budget: Json) -> bool:
    """Whether it needs every one of its pods, as with a minAvailable of 2 for 2 replicas."""
    status = budget.get("status", {})
    return bool(0 < status.get("expectedPods", 0) <= status.get("desiredHealthy", 0))


def _strict_budget_remedy(pods: list[Json], budgets: list[Json]) -> str | None:
    """Where neither room on other nodes nor more time would help."""
    strict = list(filter(_allows_no_eviction, budgets))
    names = sorted({name for pod in pods for name in budgets_of(pod, strict)})
    if not names:
        return None
    return (
        f"The budget {listed(names)} allows no eviction, even when all its pods are healthy. "
        "Relax its minAvailable or maxUnavailable, or run more replicas than its minAvailable."
    )


def _short_budget_remedy(pods: list[Json], budgets: list[Json]) -> str | None:
    """Where a budget would allow the eviction, if more of its pods were healthy."""
    for budget in budgets:
        status = budget.get("status", {})
        needed, healthy, total = (status.get(key, 0) for key in ("desiredHealthy", "currentHealthy", "expectedPods"))
        if healthy <= needed < total and any(_covers(budget, pod) for pod in pods):
            return (
                f"The budget {full_name(budget)} needs {needed} of its {total} pods healthy, and has {healthy}. "
                "Bring its other pods up, for which they may need room on other nodes, or relax it."
            )
    return None


def _how_far(pods: list[Json], refusals: dict[str, ApiError | None]) -> str:
    left = f"left: {listed(map(full_name, pods))}"
    refused = [name for name, refusal in refusals.items() if refusal and not _has_gone(refusal)]
    return f"{left}; eviction refused, as by a disruption budget: {listed(refused)}" if refused else left


def rehearse(client: Client, node: str, present: Occupants, evict_jobs: bool) -> list[str]:
    """`evict_all` as a dry run. An account that may only read gets the list, and no word on the refusals."""
    pods = present.to_evict(evict_jobs)
    try:
        for pod in filter(controller_of, pods):
            check_replacement(client, pod)
        refusals = [(pod, evict(client, pod, dry_run=True)) for pod in pods]
    except NoRight:
        refusals = []
    if staying := [(pod, refusal) for pod, refusal in refusals if refusal and not _has_gone(refusal)]:
        budgets = read_budgets(client)
        remaining = listed((_why_it_stays(pod, refusal, budgets) for pod, refusal in staying), 3)
        held = [pod for pod, __ in staying]
        remedy = (
            _strict_budget_remedy(held, budgets)
            or _short_budget_remedy(held, budgets)
            or "Add capacity for those pods elsewhere, or relax their budget."
        )
        raise Blocked(f"{node} would not be emptied: {remaining}. {remedy}", held)
    return sorted(map(full_name, pods))


def evict_all(
    client: Client,
    node: str,
    look: Callable[[], Occupants],
    note: Callable[[list[str]], None],
    evict_jobs: bool,
    seconds: float,
) -> None:
    """Evicts in rounds until the node is empty.

    `look` comes before each round, and may raise to end it. `note` is told of the pods that a round evicted.
    """
    tried: set[str] = set()
    refusals: dict[str, ApiError | None] = {}
    for wait in attempts(seconds, 2, waiting_for=f"the evicted pods to leave {node}"):
        present = look()
        if not present.pods and not present.immovable:
            return
        pods = present.to_evict(evict_jobs)
        for pod in filter(controller_of, pods):
            if full_name(pod) not in tried:
                check_replacement(client, pod)
                tried.add(full_name(pod))
        refusals = {}
        try:
            for pod in pods:
                refusals[full_name(pod)] = evict(client, pod)
        finally:
            if evicted := [name for name, refusal in refusals.items() if not refusal]:
                note(evicted)
        wait.update(_how_far(present.pods, refusals))
    budgets = read_budgets(client)
    remaining = [_why_it_stays(pod, refusals.get(full_name(pod)), budgets) for pod in present.pods]
    refused = [pod for pod in present.pods if refusals.get(full_name(pod))]
    remedy = (
        _strict_budget_remedy(refused, budgets)
        or "Add capacity for those pods elsewhere, or raise gpufleet_upgrade_drain_timeout."
    )
    raise FleetError(f"{node} is not empty after {seconds:.0f} s: {listed([*remaining, *present.immovable])}. {remedy}")
