"""The description held against the cluster: which nodes each pool has, and who owns what."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import NODES, OTHERS_UNFINISHED, PODS, Client, selecting
from .._description.description import Fleet
from .._description.pools import Pool
from .._model import owners
from .._model.kube.objects import has_labels, is_ours, labels_of, matches_selector, name_of, required_terms
from .._model.names import POOL, SYSTEM_NAMESPACE
from .._model.owners import Runner
from .._model.records.versioned import read_record
from . import gpu_operator, operator_parts, pool_owners

RECORD_PATH = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/gpufleet"
RECORD_KEY = "fleet.json"


def _may_select(runner: Runner, pool: Pool) -> bool:
    """Of a node that is not there, only the pool's selector is known."""
    spec = runner.template["spec"]
    wanted = spec.get("nodeSelector") or {}
    if spec.get("nodeName") or any(pool.selector.get(key, value) != value for key, value in wanted.items()):
        return False
    node = {"metadata": {"labels": pool.selector}}

    def may_match(term: Json) -> bool:
        decided = [entry for entry in term.get("matchExpressions", []) if entry["key"] in pool.selector]
        return matches_selector(node, {"matchExpressions": decided})

    return any(map(may_match, required_terms(spec)))


@dataclass(frozen=True)
class Survey:
    fleet: Fleet
    record: Json
    nodes: list[Json]
    runners: list[Runner]
    operator: gpu_operator.Operator | None = None

    def members(self, pool: Pool) -> list[Json]:
        return [node for node in self.nodes if has_labels(node, pool.selector)]

    def reached(self, pool: Pool) -> list[Json]:
        """The pool's nodes that this run may touch."""
        return [node for node in self.members(pool) if self.fleet.scope.has_node(name_of(node), pool.name)]

    def is_reached(self, pool: Pool) -> bool:
        whole = self.fleet.scope.has_whole_pool(pool.name)
        return bool(self.reached(pool) or (pool.may_be_empty and whole))

    def operated(self, pool: Pool) -> set[str]:
        """The pool's parts that the GPU Operator runs."""
        installed = [
            runner.part
            for runner in self.runners
            if is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name
        ]
        return operator_parts.parts_of(self.operator, pool, self.members(pool), installed)

    def owners(self, pool: Pool) -> dict[str, str]:
        pool = replace(pool, owners={**pool.owners, **dict.fromkeys(self.operated(pool), "external")})
        awaited = "AMD's GPU Operator" if pool.vendor == "amd" and "amd" in self.fleet.operator else None
        recorded = self.record.get("pools", {}).get(pool.name, {}).get("owners", {})
        if pool.is_elastic and not self.members(pool):
            pool = replace(
                pool, owners={**pool.owners, **dict.fromkeys(self._likely_others(pool, recorded), "external")}
            )
        return pool_owners.resolve(pool, self.members(pool), self.runners, recorded, awaited)

    def plugin_warnings(self, pool: Pool, owner: str) -> list[str]:
        """Not where an operator runs the plugin, which is no guess."""
        if "plugin" in self.operated(pool) or (pool.vendor == "amd" and "amd" in self.fleet.operator):
            return []
        return pool_owners.plugin_warnings(pool, self.members(pool), self.runners, owner)

    def _likely_others(self, pool: Pool, recorded: dict[str, str]) -> Iterator[str]:
        """The parts of an empty pool that are left to others. Two must never meet on its first node."""
        for part in ("plugin", "exporter"):
            if pool.owners[part] != "auto" or recorded.get(part) == "gpufleet":
                continue
            others = [
                runner
                for runner in self.runners
                if not is_ours(runner.item) and owners.serves(runner.template, part, pool.vendor)
            ]
            # A plugin that is a service on the node leaves no other trace than the record.
            if recorded.get(part) == "external" or any(_may_select(runner, pool) for runner in others):
                yield part

    def is_exported_by(self, pool: Pool, exporter: Runner) -> bool:
        """Now or soon: the operator pauses its exporter for a driver or a layout, and a pool of AKS may have no node yet."""
        nodes = self.members(pool)
        if any(map(exporter.runs_on, nodes)):
            return True
        if not owners.serves(exporter.template, "exporter", pool.vendor):
            return False
        if self.operator and exporter.item["metadata"]["namespace"] == self.operator.namespace:
            return any("exporter" in self.operator.parts_on(node) for node in nodes or [{}])
        owner = self.owners(pool)["exporter"] if pool.is_elastic else pool.owners["exporter"]
        return not nodes and owner == "external"

    def departed_pools(self) -> list[str]:
        return sorted(set(self.record.get("pools", {})) - {pool.name for pool in self.fleet.pools})

    def check_reach(self, pools: list[Pool]) -> None:
        scope = self.fleet.scope
        scope.check_pools([pool.name for pool in pools])
        scope.check_nodes({name_of(node) for pool in pools if scope.has_pool(pool.name) for node in self.members(pool)})

    def check_claims(self) -> None:
        for node in self.nodes:
            claims = [pool.name for pool in self.fleet.pools if has_labels(node, pool.selector)]
            if len(claims) > 1:
                raise FleetError(
                    f"The pools {' and '.join(claims)} claim the same node, {name_of(node)}. Narrow a selector."
                )


def no_match(pool: Pool, nodes: list[Json]) -> str:
    seen = sorted(
        {
            f"{key}={value}"
            for node in nodes
            for key, value in node["metadata"].get("labels", {}).items()
            if key in pool.selector
        }
    )
    return f"no node has the labels {selecting(pool.selector)}" + (f" (the cluster has {listed(seen)})" if seen else "")


def read_fleet_record(client: Client, fleet: Fleet) -> Json:
    """Refuses another fleet's cluster."""
    stored = client.get(RECORD_PATH)
    record = (
        read_record(stored.get("data", {}).get(RECORD_KEY, ""), f"The ConfigMap {SYSTEM_NAMESPACE}/gpufleet")
        if stored
        else {}
    )
    if fleet.name and record.get("name", fleet.name) != fleet.name:
        raise FleetError(
            f"Wrong cluster: {client.host} holds the fleet {record['name']}, and gpufleet_name is {fleet.name}. Check"
            " the kubeconfig and context."
        )
    return record


def take(client: Client, fleet: Fleet) -> Survey:
    record = read_fleet_record(client, fleet)
    candidates = (
        item
        for source in (client.each("/apis/apps/v1/daemonsets"), client.each(PODS, fields=OTHERS_UNFINISHED))
        for item in source
    )
    runners = list(filter(None, map(owners.runner_of, candidates)))
    return Survey(
        fleet, record, list(client.each(NODES)), runners, gpu_operator.detect(client, fleet.operator.get("nvidia"))
    )
