"""Whether the cluster would take our pods and our nodes' labels, asked before anything is made or billed."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.threads import concurrently
from .._base.types import Json, ModuleResult
from .._clients.kube import dry_run
from .._clients.kube.client import METADATA, NODES, ApiError, Client
from .._clients.kube.dry_run import Refusal
from .._model import predictions
from .._model.kube.causes import Cause
from .._model.kube.documents import WORKLOADS, title
from .._model.kube.objects import labels_of, name_of
from .._model.names import OURS, POOL
from .._model.records import marks
from .._plan.model import PoolPlan

# The namespaces, their quota and their right to a constraint cure these. The role applies them between its two tries.
CURABLE = (Cause.NO_ACCOUNT, Cause.POD_SECURITY, Cause.PRIORITY_QUOTA, Cause.SECURITY_CONTEXT_CONSTRAINT)
# The API server's caches take a moment to see what was just applied.
CACHE_SECONDS = 15
FIXES = {
    Cause.NO_ACCOUNT: "Find out why Kubernetes does not create the ServiceAccount default in {namespace}",
    Cause.POD_SECURITY: (
        "Let {namespace} keep its label pod-security.kubernetes.io/enforce, which something has changed"
    ),
    Cause.SECURITY_CONTEXT_CONSTRAINT: (
        "Grant a constraint that admits them: "
        "oc adm policy add-scc-to-group CONSTRAINT system:serviceaccounts:{namespace}"
    ),
    Cause.PRIORITY_QUOTA: "Give {namespace} a ResourceQuota with that scope",
    Cause.QUOTA_FULL: "Raise that quota in {namespace}",
    None: "Exempt the namespace {namespace} from that policy (docs/security.md says what each pod needs)",
}
ALLOW_PATCH = "Give this account the verb patch on nodes"
EXEMPT_ACCOUNT = "Let this account change nodes in that policy"
WAY_ROUND = "If the real request would be let through, add --skip-tags preflight."


@dataclass
class Findings:
    """What the dry runs showed. `untried` has the workloads on which the cluster cannot answer yet."""

    refusals: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _refused(client: Client, workloads: list[Json], namespace: str) -> dict[str, Refusal]:
    def ask(workload: Json) -> Refusal | None:
        refusal = dry_run.try_workload(client, workload, namespace)
        # The pods that run already count against their quota.
        if refusal and refusal.cause is Cause.QUOTA_FULL and client.get(client.path_of(workload)):
            return None
        return refusal

    answers = zip(map(title, workloads), concurrently(ask, workloads), strict=True)
    return {name: refusal for name, refusal in answers if refusal}


def _sentence(refused: dict[str, Refusal], namespace: str) -> str:
    first = next(iter(refused.values()))
    fix = FIXES[first.cause].format(namespace=namespace)
    return f"The cluster refuses the pods of {listed(refused)}: {first.text}. {fix}."


def _future_namespace(name: str, workloads: list[Json]) -> Json:
    """Our namespace as it will be, with the Pod Security level by which a policy may select."""
    level = "privileged" if workloads[0]["kind"] == "DaemonSet" else "restricted"
    labels = {**OURS, "kubernetes.io/metadata.name": name, "pod-security.kubernetes.io/enforce": level}
    return {"metadata": {"labels": labels}}


def _try_before_namespace(
    client: Client, workloads: list[Json], namespace: str, found: Findings, check_mode: bool
) -> None:
    """Tries the pods in `default`, since theirs is not there yet. A policy that holds everywhere shows there too."""
    in_default = _refused(client, workloads, "default")
    elsewhere = {name: refusal for name, refusal in in_default.items() if refusal.cause is None}
    ours = _future_namespace(namespace, workloads)
    certain = {name: refusal for name, refusal in elsewhere.items() if dry_run.holds_in(client, refusal, ours)}
    if certain:
        found.refusals.append(_sentence(certain, namespace))
        return
    found.untried += map(title, workloads)
    if not check_mode:
        return
    warning = (
        f"gpufleet's pods cannot be dry-run in {namespace} before it exists. "
        "The real run does that before it creates any pod."
    )
    if elsewhere:
        warning += f" In the namespace default they are refused: {next(iter(elsewhere.values())).text}."
    found.warnings.append(warning)


def _try_in_namespace(client: Client, workloads: list[Json], namespace: str, found: Findings, prepared: bool) -> None:
    for __ in attempts(CACHE_SECONDS if prepared else 0, waiting_for=f"admission to accept our pods in {namespace}"):
        refused = _refused(client, workloads, namespace)
        if not any(refusal.cause in CURABLE for refusal in refused.values()):
            break
    if forbidden := [name for name, refusal in refused.items() if refusal.cause is Cause.NO_RIGHT]:
        found.warnings.append(
            f"{listed(forbidden)} could not be dry-run, since this account may not create pods in {namespace}."
        )
    later = [name for name, refusal in refused.items() if refusal.cause in CURABLE and not prepared]
    found.untried += later
    if final := {name: refusal for name, refusal in refused.items() if name not in (*forbidden, *later)}:
        found.refusals.append(_sentence(final, namespace))


def _node_patch(client: Client, pool: PoolPlan) -> tuple[str, Json] | None:
    """A change that the pool will need, on one node."""
    if desired := pool.node_marks:
        labelled = {name_of(node) for node in client.each(NODES, f"{POOL}={pool.name}", accept=METADATA)}
        name = next((name for name in pool.nodes if name not in labelled), pool.nodes[0])
        patch = marks.patch_for(client.node(name), desired)
        return (name, patch) if patch else None
    if pool.aks and not pool.nodes:
        # The pool is about to be billed, and has no node to try. A cluster that guards its nodes guards the others too.
        others = client.request("GET", NODES, accept=METADATA, limit=1)["items"]
        if others and POOL not in labels_of(others[0]):
            return name_of(others[0]), {"metadata": {"labels": {POOL: pool.name}}}
    return None


def _try_node(client: Client, pool: PoolPlan) -> str | None:
    """The cluster's refusal to label one of the pool's nodes, if it refuses."""
    change = _node_patch(client, pool)
    if not change:
        return None
    name, patch = change
    try:
        client.warnings_of_patch(f"{NODES}/{name}", patch)
    except ApiError as error:
        # The autoscaler may remove a node at any time.
        if error.status == 404:
            return None
        refusal = dry_run.refusal_of(error)
        fix = ALLOW_PATCH if refusal.cause is Cause.NO_RIGHT else EXEMPT_ACCOUNT
        return (
            f"The cluster refuses to change the labels of node {name}, as the pool {pool.name} needs: "
            f"{refusal.text}. {fix}."
        )
    return None


def _try_nodes(client: Client, pools: list[PoolPlan], found: Findings) -> None:
    """Tries one node of each pool. One refusal speaks for all the pools."""
    answers = zip(pools, concurrently(lambda pool: _try_node(client, pool), pools), strict=True)
    refused = [(pool, sentence) for pool, sentence in answers if sentence]
    blocking = [sentence for pool, sentence in refused if not pool.cloud_sets_pool_label]
    if blocking:
        found.refusals.append(blocking[0])
    elif refused:
        found.warnings.append(f"{refused[0][1]} Until then no node of that pool can be paused for maintenance.")


def run(client: Client, items: list[Json], pools: list[PoolPlan], prepared: bool, check_mode: bool) -> ModuleResult:
    """Fails with all that the cluster refuses.

    `prepared` says that our namespaces, and what lets our pods into them, have been applied.
    """
    found = Findings()
    workloads = [item for item in items if item["kind"] in WORKLOADS]
    for namespace in sorted({item["metadata"]["namespace"] for item in workloads}):
        own = [item for item in workloads if item["metadata"]["namespace"] == namespace]
        if client.get(f"/api/v1/namespaces/{namespace}"):
            _try_in_namespace(client, own, namespace, found, prepared)
        else:
            _try_before_namespace(client, own, namespace, found, check_mode)
    _try_nodes(client, pools, found)
    if found.refusals:
        state = (
            "Only gpufleet's namespaces and the fleet's record were written." if prepared else "Nothing was changed."
        )
        raise FleetError(" ".join([*found.refusals, state, WAY_ROUND]))
    result: ModuleResult = {"untried": found.untried, "warnings": found.warnings}
    if found.untried and check_mode:
        why = "the real run tries that once it has prepared their namespace"
        result["predictions"] = [predictions.unknown("whether the cluster admits our pods", "", why)]
    return result
