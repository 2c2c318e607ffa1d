"""Selector pools whose nodes come and go, and which may have none."""

from __future__ import annotations

from .._base.syntax import taint_text
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import ApiError, Client
from .._description.pools import KARPENTER_POOL, Pool
from .._model.kube.objects import has_labels, name_of, taints_of
from .._model.owners import Owner, Owners


def node_pools(client: Client) -> list[str] | None:
    """Karpenter's NodePools, or None where they cannot be listed."""
    try:
        if not client.resource("karpenter.sh/v1", "NodePool"):
            return None
        return [name_of(item) for item in client.all_of("karpenter.sh/v1", "NodePool")]
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def is_confirmed(pool: Pool, known: list[str] | None) -> bool:
    """Whether Karpenter has the NodePool that the pool selects."""
    return pool.selector.get(KARPENTER_POOL) in (known or ())


def mistake(pool: Pool, known: list[str] | None) -> str | None:
    """Why the selector is wrong, if it is. A mistyped name must not pass for an empty pool."""
    name = pool.selector.get(KARPENTER_POOL)
    if not name or known is None or name in known:
        return None
    return f"Karpenter has no NodePool {name} (it has {listed(known) or 'none'})"


def _about_plugin(pool: Pool, owner: Owner) -> str:
    if pool.owners["plugin"] != "auto":
        return ""
    if owner == "external":
        return (
            " It does not get gpufleet's device plugin, since its first node may come with another one. "
            "If it will not, set owners: {plugin: gpufleet}."
        )
    return (
        " gpufleet's device plugin starts when a node joins. "
        "If the node image runs its own plugin, set owners: {plugin: external}."
    )


def warnings(pool: Pool, nodes: list[Json], owners: Owners) -> list[str]:
    if not pool.is_elastic:
        return []
    if not nodes:
        skipped = f"Pool {pool.name} has no node now, so its labels, taints, driver and checks are skipped."
        return [skipped + _about_plugin(pool, owners["plugin"])]
    taints = set(map(taint_text, pool.taints))
    if all(has_labels(node, pool.labels) and taints <= set(map(taint_text, taints_of(node))) for node in nodes):
        return []
    return [
        f"Pool {pool.name}: a new node lacks the pool's labels and taints until the next run. "
        "Put them into the definition of its NodePool or node group, where a change may replace its nodes."
    ]
