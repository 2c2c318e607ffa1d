"""A pool's labels, taints and tags. Azure replaces each whole, so ours are merged into what is there. No I/O."""

from __future__ import annotations

from typing import Literal

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.syntax import taint_text
from ..._base.types import Json
from ..._description.aks_pool import DesiredPool
from ..._model.names import POOL

# The format's version, and then a short hash of each key that we set: a tag holds only 256 characters.
RECORD = "gpufleet-keys"
FORMAT = "1"
MOST_KEYS = 36

Kind = Literal["label", "taint", "tag"]


def _token(kind: Kind, key: str) -> str:
    # Azure ignores the letter case of a tag's name.
    return digest([kind, key.lower() if kind == "tag" else key])[:6]


def _recorded(properties: Json, pool: str) -> set[str]:
    version, *tokens = (properties.get("tags") or {}).get(RECORD, FORMAT).split() or [""]
    if version != FORMAT:
        raise FleetError(
            f"Pool {pool}: its tag {RECORD} has format {version!r}, which this release cannot read."
            " Upgrade gpufleet.cluster."
        )
    return set(tokens)


def _taints(texts: list[str]) -> dict[str, str]:
    """The taints by key and effect."""
    return {f"{text.rpartition(':')[0].partition('=')[0]}:{text.rpartition(':')[2]}": text for text in texts}


def _merge(
    kind: Kind, present: dict[str, str], wanted: dict[str, str] | None, ours: set[str], desired: DesiredPool
) -> dict[str, str]:
    """The marks of one kind afterwards. It brings `ours`, the tokens of the keys that we set, up to date.

    A key that had the wanted value already stays its owner's.
    """
    if wanted is None:
        return present
    merged = dict(present)
    by_token = {_token(kind, key): key for key in present}
    for token in ours & set(by_token) - {_token(kind, key) for key in wanted}:
        ours.remove(token)
        del merged[by_token[token]]
    for key, value in wanted.items():
        token = _token(kind, key)
        earlier = present.get(by_token.get(token, key))
        if earlier not in (None, value) and token not in ours and not desired.take_over and key != POOL:
            raise FleetError(
                f"Pool {desired.name} has the {kind} {key} with another owner's value, {earlier!r}."
                " Use that value, or set take_over: true."
            )
        if earlier != value or key == POOL:
            ours.add(token)
            merged[by_token.get(token, key)] = value
    return merged


def merge(properties: Json, desired: DesiredPool) -> Json:
    """The pool's nodeLabels, nodeTaints and tags afterwards."""
    ours = _recorded(properties, desired.name)
    present_taints = _taints(properties.get("nodeTaints") or [])
    wanted_taints = None if desired.taints is None else _taints([taint_text(taint) for taint in desired.taints])
    present_tags = {key: value for key, value in (properties.get("tags") or {}).items() if key != RECORD}
    labels = _merge("label", properties.get("nodeLabels") or {}, desired.labels, ours, desired)
    taints = _merge("taint", present_taints, wanted_taints, ours, desired)
    tags = _merge("tag", present_tags, desired.tags, ours, desired)
    marks: dict[Kind, dict[str, str]] = {"label": labels, "taint": taints, "tag": tags}
    ours &= {_token(kind, key) for kind, keys in marks.items() for key in keys}
    if len(ours) > MOST_KEYS:
        raise FleetError(
            f"Pool {desired.name}: {len(ours)} labels, taints and tags"
            f" are more than the {MOST_KEYS} that can be recorded. Remove some."
        )
    if ours:
        tags[RECORD] = " ".join([FORMAT, *sorted(ours)])
    return {"nodeLabels": labels, "nodeTaints": list(taints.values()), "tags": tags}


def new_evicting_taints(properties: Json, desired: DesiredPool) -> list[Json]:
    return [
        taint
        for taint in desired.taints or []
        if taint["effect"] == "NoExecute" and taint_text(taint) not in (properties.get("nodeTaints") or [])
    ]
