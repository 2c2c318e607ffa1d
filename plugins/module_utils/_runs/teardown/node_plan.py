"""What goes from one node, and what stays. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..._base.text import listed
from ..._base.types import Json
from ..._capabilities.cache.claims import claim_names
from ..._maintenance.teardown_guard import why_busy
from ..._model.consent import Kept
from ..._model.kube import impact
from ..._model.kube.objects import full_name, holds_gpu, name_of
from ..._model.records import marks

# The things that a node can have of ours, by their keys in the node program's answer.
TITLES = {
    "cache": "the cache at {}",
    "holds": "the package holds ({})",
    "settings": "the runtime's settings ({})",
    "layout": "the MIG layout",
}
# A job that lands while one of these goes would be hurt.
DISRUPTIVE = {"cache", "settings", "layout"}


@dataclass
class Plan:
    """`going` has a title for each key of TITLES that goes."""

    going: dict[str, str] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)


def _uses_cache(pod: Json, claims: Collection[str], path: str) -> bool:
    folders = (volume["hostPath"]["path"] for volume in pod["spec"].get("volumes", []) if "hostPath" in volume)
    return not claim_names(pod).isdisjoint(claims) or any(
        PurePosixPath(folder).is_relative_to(path) for folder in folders
    )


def decide(node: Json, pool: str, has: Json, pods: list[Json], named: bool, claims: Collection[str]) -> Plan:
    """`has` is the node program's answer, and `pods` are the node's unfinished ones.

    `claims` are the cache claims of every pool, since a pod may still mount the one from before its pool was renamed.
    """
    busy = why_busy(node, pods)
    users = [full_name(pod) for pod in pods if has["cache"] and _uses_cache(pod, claims, has["cache"])]
    obstacles = {
        "cache": f"{listed(users)} uses it" if users else None,
        "settings": busy,
        "layout": busy or has["layout_obstacle"],
    }
    plan = Plan()
    for key in (key for key in TITLES if has[key]):
        title = TITLES[key].format(", ".join(has[key]) if isinstance(has[key], list) else has[key])
        name = pool if key in ("cache", "layout") else None
        if obstacles.get(key) or (name and not named):
            plan.kept.append(Kept(title, pool, name_of(node), name, obstacles.get(key)))
        else:
            plan.going[key] = title
    return plan


def of_unmarking(node: Json, pods: list[Json], templates: Mapping[str, Json]) -> impact.Impact:
    """What the node's GPU pods would suffer without our labels and taints."""
    return impact.of_node_change(node, marks.marked(node, marks.Marks()), filter(holds_gpu, pods), templates)
