"""A report, reduced to what a comparison needs. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from ..._model.checks.check import AnyCheckId, CheckEntry
from ..._model.scope import Scope
from ..._model.status import Status
from ..report import report
from ..report.document import GpuFacts, Report

# Release 0.1.0 wrote a node's driver only into these messages.
RELEASED_DRIVER = re.compile(r"(?:^the loaded module is|^the driver is|^the node runs \S+ with driver) (\d+(?:\.\d+)+)")
TOOLS: tuple[AnyCheckId, ...] = ("driver.nvml", "driver.amdgpu")

# A check's id and its node. With no node, its namespace or else its pool.
Place = tuple[AnyCheckId, str | None, str | None]


def place_of(check: CheckEntry) -> Place:
    # The objects of all pools have one pass.
    if check["node"] or check["id"] == "node.objects":
        return check["id"], check["node"], None
    return check["id"], None, check["namespace"] or check["pool"]


@dataclass(frozen=True)
class Snapshot:
    fleet: str | None
    time: str
    status: Status
    checks: dict[Place, list[CheckEntry]]
    # These three are by node.
    pools: dict[str, str | None]
    gpus: dict[str, list[GpuFacts]]
    drivers: dict[str, str]
    scope: Scope
    other_nodes: frozenset[str]
    records_scope: bool

    def of_node(self, check_id: AnyCheckId, node: str | None) -> list[CheckEntry]:
        return self.checks.get((check_id, node, None), [])

    def covers(self, node: str, pool: str | None) -> bool:
        """Whether the run would have reported this node, had the cluster had it."""
        return node in self.pools or (self.scope.has_node(node, pool) and node not in self.other_nodes)

    def has_read(self, node: str | None) -> bool:
        """Whether NVML or amd-smi answered there. The exporter tells less."""
        return any(check["status"] == "pass" for tool in TOOLS for check in self.of_node(tool, node))


def _released_gpus(document: Report) -> Iterator[GpuFacts]:
    """Release 0.1.0 has no inventory. Its devices tell each GPU's UUID."""
    cards = dict.fromkeys(
        (device["node"], device["gpu"], device["parent"] or device["uuid"]) for device in document["devices"]
    )
    for node, index, uuid in cards:
        yield GpuFacts(
            node=node,
            index=int(index) if index.isdecimal() else None,
            serial=None,
            uuid=uuid,
            model=None,
            vbios=None,
            power_limit_w=None,
            ecc_mode=None,
        )


def _gpus(document: Report) -> dict[str, list[GpuFacts]]:
    by_node = defaultdict(list)
    for row in document["gpus"] if "gpus" in document else _released_gpus(document):
        by_node[row["node"]].append(cast(GpuFacts, {key: row.get(key) for key in GpuFacts.__annotations__}))
    return dict(by_node)


def _drivers(document: Report) -> dict[str, str]:
    if "gpus" in document:
        return {row["node"]: row["driver"] for row in document["gpus"] if row["driver"]}
    return {
        check["node"]: found[1]
        for check in document["checks"]
        if check["node"] and (found := RELEASED_DRIVER.search(check["message"]))
    }


def _scope(document: Report, has_nodes: bool) -> Scope:
    scope = Scope.from_names(document.get("scope", {}))
    if not has_nodes and any(map(report.is_missing_permission, document["checks"])):
        # It may not have been allowed to list them.
        return Scope(scope.pools, (), scope.namespaces)
    return scope


def of_report(document: Report) -> Snapshot:
    checks = defaultdict(list)
    for check in document["checks"]:
        checks[place_of(check)].append(check)
    pools = {check["node"]: check["pool"] for check in document["checks"] if check["node"]}
    return Snapshot(
        fleet=document["fleet"],
        time=document["time"],
        status=document["status"],
        checks=dict(checks),
        pools=pools,
        gpus=_gpus(document),
        drivers=_drivers(document),
        scope=_scope(document, bool(pools)),
        other_nodes=frozenset(document["scope"]["other_nodes"] if "scope" in document else ()),
        records_scope="scope" in document,
    )
