"""The taints that the GPU Operator's pods must tolerate. No I/O."""

from __future__ import annotations

from dataclasses import replace

from ..._base.digests import digest
from ..._base.types import Json
from ..._description.aks_pool import SPOT_KEY
from ..._description.charts import Chart
from ..._description.pools import Pool
from ..._model.kube.objects import tolerates, toleration

GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
CONTROL_PLANE_TOLERATION = {
    "key": "node-role.kubernetes.io/control-plane",
    "operator": "Exists",
    "effect": "NoSchedule",
}
SPOT_TAINT = {"key": SPOT_KEY, "value": "spot", "effect": "NoSchedule"}
DISCOVERY = "node-feature-discovery"


def _of_pool(pool: Pool) -> list[Json]:
    """The pool's taints, with the one that Azure adds to a Spot pool."""
    if pool.aks and pool.aks["fields"].get("scaleSetPriority") == "Spot":
        return [*pool.taints, SPOT_TAINT]
    return pool.taints


def lacking(tolerations: list[Json], pools: list[Pool]) -> list[Json]:
    """The tolerations to add, for pods that are to run on these pools."""
    taints = (taint for pool in pools for taint in _of_pool(pool))
    needed = [toleration(taint) for taint in taints if not tolerates({"tolerations": tolerations}, taint)]
    return list({digest(entry): entry for entry in needed}.values())


def for_discovery(chart: Chart, pools: list[Pool]) -> Chart:
    """The chart, with tolerations for its node discovery, unless the user gave a list of their own.

    The operator sees no GPU on a node where the discovery cannot run.
    """
    discovery = chart.values.get(DISCOVERY) or {}
    worker = discovery.get("worker") or {}
    if "tolerations" in worker or (chart.values.get("nfd") or {}).get("enabled") is False:
        return chart
    built_in = [CONTROL_PLANE_TOLERATION, GPU_TOLERATION]
    added = lacking(built_in, [pool for pool in pools if pool.vendor == "nvidia"])
    if not added:
        return chart
    worker = {**worker, "tolerations": [*built_in, *added]}
    return replace(chart, values={**chart.values, DISCOVERY: {**discovery, "worker": worker}})
