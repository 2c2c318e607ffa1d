"""What goes from one node, and what stays. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from .._common import Json, listed
from .._kube import marks
from .._kube.objects import controller_of, full_name, holds_gpu, is_ours, labels_of, selects_node, tolerates
from .consent import Kept

# The things that a node can have of ours, by their keys in the node program's answer.
TITLES = {"cache": "the cache at {}", "holds": "the package holds ({})", "settings": "the runtime's settings ({})", "layout": "the MIG layout"}
BUSY = "a pod holds a GPU"


@dataclass
class Plan:
    """`going` has a title for each key of TITLES that goes."""

    going: dict[str, str] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)


def _uses_cache(pod: Json, pool: str, path: str) -> bool:
    return any(
        volume.get("persistentVolumeClaim", {}).get("claimName") == f"gpu-cache-{pool}"
        or PurePosixPath(volume.get("hostPath", {}).get("path", "")).is_relative_to(path)
        for volume in pod["spec"].get("volumes", [])
    )


def decide(node: str, pool: str, has: Json, pods: list[Json], named: bool) -> Plan:
    """`has` is the node program's answer, and `pods` are the node's unfinished ones."""
    busy = BUSY if any(map(holds_gpu, pods)) else None
    users = [full_name(pod) for pod in pods if has["cache"] and _uses_cache(pod, pool, has["cache"])]
    obstacles = {"cache": f"{listed(users)} uses it" if users else None, "settings": busy, "layout": busy or has["layout_obstacle"]}
    plan = Plan()
    for key in (key for key in TITLES if has[key]):
        title = TITLES[key].format(", ".join(has[key]) if isinstance(has[key], list) else has[key])
        name = pool if key in ("cache", "layout") else None
        if obstacles.get(key) or (name and not named):
            plan.kept.append(Kept(title, pool, node, name, obstacles.get(key)))
        else:
            plan.going[key] = title
    return plan


def ended_by_unmarking(node: Json, pods: list[Json]) -> list[str]:
    """A DaemonSet deletes its pod from a node that it no longer selects, and a NoExecute taint that comes back evicts."""
    patch = marks.patch_for(node, marks.Marks())
    if not patch:
        return []
    labels = {key: value for key, value in {**labels_of(node), **patch["metadata"]["labels"]}.items() if value is not None}
    after = {"metadata": {**node["metadata"], "labels": labels}}
    evicting = [taint for taint in marks.new_taints(node, marks.Marks(taints=patch["spec"]["taints"])) if taint["effect"] == "NoExecute"]

    def ends(pod: Json) -> bool:
        lasting = {"tolerations": [entry for entry in pod["spec"].get("tolerations") or [] if "tolerationSeconds" not in entry]}
        deselected = controller_of(pod).get("kind") == "DaemonSet" and not selects_node(pod["spec"], after)
        return deselected or not all(tolerates(lasting, taint) for taint in evicting)

    return [full_name(pod) for pod in pods if holds_gpu(pod) and not is_ours(pod) and ends(pod)]
