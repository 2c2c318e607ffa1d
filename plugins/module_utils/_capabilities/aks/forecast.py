"""What the changes in Azure mean for the plan, with what they add to the bill. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.types import Json
from ..._clients.azure.pool_plan import PoolUpdate
from ..._model import predictions
from ..._model.predictions import Prediction

POOL = "AKS pool"
SIZES = ("count", "minCount", "maxCount")


def _size(properties: Json) -> str:
    if properties.get("enableAutoScaling"):
        return f"{properties.get('minCount') or 0} to {properties['maxCount']} x {properties['vmSize']}"
    return f"{properties.get('count') or 0} x {properties['vmSize']}"


def _move(path: str, before: object, after: object) -> str:
    """Labels, taints and tags are only named: they are long, and the diff has them."""
    if isinstance(before, dict | list) or isinstance(after, dict | list):
        return path
    return f"{path} {'none' if before is None else before} -> {'none' if after is None else after}"


def bill_for_growth(pool: str, update: PoolUpdate) -> Iterator[Prediction]:
    grows = any((update.after.get(path) or 0) > (update.before.get(path) or 0) for path in SIZES)
    if update.body and grows:
        yield predictions.disruption("bill", pool, [_size(update.body["properties"])])


def of_pool(pool: str, update: PoolUpdate) -> Iterator[Prediction]:
    if not update.body:
        return
    if update.before:
        moves = (_move(path, update.before.get(path), value) for path, value in update.after.items())
        yield predictions.change("change", "azure", POOL, pool, moves)
    else:
        yield predictions.change("add", "azure", POOL, pool, [_size(update.after)])
        yield predictions.unknown("the pool's nodes, and what they need", pool, "Azure has not made them yet")
    yield from bill_for_growth(pool, update)


def of_channel(before: object, after: object, may_reimage: bool) -> Iterator[Prediction]:
    yield predictions.change("change", "azure", "AKS", "upgrade channel and window", [_move("node OS", before, after)])
    if may_reimage and before != after:
        yield predictions.disruption("reimage", "every pool of the cluster")
