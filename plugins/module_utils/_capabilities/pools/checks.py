"""The description's pools have nodes, and every GPU node is in one of them."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import Client, selecting
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model.checks.check import Check
from ..._model.kube.objects import full_name, holds_gpu
from ..._plan import elastic, survey
from ..._plan.survey import Survey
from ..._verify.read.gpu_nodes import GpuNode

NO_GPU_NODE = Check(
    "node.pool",
    "unknown",
    "the cluster shows no GPU node, so nothing was verified",
    "Check the context, or describe the pools.",
)


def of_empty_pool(client: Client, pool: Pool, nodes: list[Json]) -> Check:
    """The finding for a pool whose selector matches none of the `nodes`."""
    no_match = survey.no_match(pool, nodes)
    if not pool.is_elastic:
        return Check("node.pool", "fail", no_match, "Correct the selector, or label the nodes.", pool.name)
    known = elastic.node_pools(client)
    if mistake := elastic.mistake(pool, known):
        return Check("node.pool", "fail", mistake, "Correct the selector.", pool.name)
    if elastic.is_confirmed(pool, known):
        return Check("node.pool", "skipped", "its NodePool has no node now, so no GPU was verified", pool=pool.name)
    remedy = "If the pool is scaled to zero, verify it when it has a node. Otherwise correct the selector."
    return Check("node.pool", "warn", f"{no_match}, so no GPU was verified", remedy, pool.name)


def of_departed_pools(found: Survey) -> Iterator[Check]:
    if not found.fleet.pools or found.fleet.scope.limits_pools:
        return
    for name in found.departed_pools():
        message = "the pool is no longer in the description, and was not verified"
        yield Check("node.pool", "warn", message, f"Run teardown with gpufleet_only_pools={name}.", name)


def _unverified(pods: list[Json]) -> str:
    if jobs := [full_name(pod) for pod in pods if holds_gpu(pod)]:
        return f"it was not verified, and {listed(jobs, 3)} holds a GPU there"
    return "it was not verified"


def _of_stray(stray: GpuNode, fleet: Fleet, pods: list[Json]) -> Check:
    unverified = _unverified(pods)
    pool = next((pool for pool in fleet.pools if pool.name == stray.our_pool), None)
    if pool:
        message = f"the node has left the pool {pool.name}, whose selector is {selecting(pool.selector)}: {unverified}"
        remedy = (
            "Give the node the selector's labels again. "
            "If it is meant to leave, run the site playbook, which removes the pool's labels and taints."
        )
        return Check("node.pool", "fail", message, remedy, pool.name, stray.name)
    if stray.our_pool:
        message = f"the node is in the pool {stray.our_pool}, which is no longer in the description: {unverified}"
        remedy = f"Describe the pool again, or run teardown with gpufleet_only_pools={stray.our_pool}."
        return Check("node.pool", "warn", message, remedy, stray.our_pool, stray.name)
    message = f"the node has or had GPUs ({stray.sign}), and no pool selects it: {unverified}"
    remedy = (
        "Give it a pool's labels, or describe a pool for it. To leave it out, name your pools in gpufleet_only_pools."
    )
    return Check("node.pool", "warn", message, remedy, node=stray.name)


def of_strays(client: Client, fleet: Fleet, strays: list[GpuNode]) -> list[Check]:
    """A finding for each GPU node that no pool of the description selects."""

    def check(stray: GpuNode) -> Check:
        # Only the pods of nodes that were ours are read: a shared cluster may have a thousand others.
        pods = dra.pods_on(client, stray.name) if stray.our_pool else []
        return _of_stray(stray, fleet, pods)

    return concurrently(check, strays)
