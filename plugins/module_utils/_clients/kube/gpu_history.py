"""The ConfigMaps with the GPUs' histories, which are changed only by compare-and-swap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._base.errors import FleetError
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._model.kube.objects import name_of
from ..._model.names import APP, OURS, SYSTEM_NAMESPACE
from ..._model.records import gpu_history
from ..._model.records.gpu_history import History
from ..._model.records.ledger_record import CONFIG_MAPS
from .client import ApiError, Client, attempts_at_conflict, selecting

LABELS = {**OURS, APP: gpu_history.APP}


def _joined(config_maps: Iterable[Json]) -> History:
    history: History = {}
    for config_map in config_maps:
        for gpu, entry in gpu_history.read(config_map)["gpus"].items():
            # Someone's copy has our labels too.
            if gpu_history.shard_of(gpu) == name_of(config_map):
                history[gpu] = entry
    return history


def read(client: Client) -> History:
    return _joined(client.each(CONFIG_MAPS, selecting(LABELS)))


def read_by_name(client: Client) -> History:
    """For an auditor, who may not list ConfigMaps: RBAC can narrow only a `get` to ours."""
    found = concurrently(lambda name: client.get(f"{CONFIG_MAPS}/{name}"), gpu_history.SHARD_NAMES)
    return _joined(filter(None, found))


def _write(client: Client, name: str, news: History) -> None:
    """The server answers 409 if another run has written in between."""
    path = f"{CONFIG_MAPS}/{name}"
    stored = client.get(path)
    shard = gpu_history.read(stored)
    for gpu, entry in news.items():
        shard["gpus"][gpu] = gpu_history.extended(shard["gpus"].get(gpu), entry)
    data = {"binaryData": gpu_history.pack(shard)}
    if stored:
        patch = {"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, **data}
        client.request("PATCH", path, patch, kind="application/merge-patch+json")
    else:
        client.request("POST", CONFIG_MAPS, {"metadata": {"name": name, "labels": LABELS}, **data})


def _add_to_shard(client: Client, name: str, news: History) -> None:
    for __ in attempts_at_conflict():
        try:
            _write(client, name, news)
            return
        except ApiError as error:
            if error.status != 409:
                raise
    raise FleetError(
        f"The ConfigMap {SYSTEM_NAMESPACE}/{name} is being changed by other runs at the same time. Run again."
    )


def add(client: Client, news: History) -> None:
    """Adds events to the histories of these GPUs."""
    by_shard: dict[str, History] = defaultdict(dict)
    for gpu, entry in news.items():
        by_shard[gpu_history.shard_of(gpu)][gpu] = entry
    concurrently(lambda name: _add_to_shard(client, name, by_shard[name]), by_shard)
