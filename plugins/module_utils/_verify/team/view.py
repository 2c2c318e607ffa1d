"""A run's case as the team of gpufleet_only_namespaces may see it. No I/O.

The names go before anything is judged or written, so no message and no file can have them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..._model.checks.check import Check, of_namespace
from ..._model.checks.registry import area_of
from ..._model.kube.objects import holds_gpu
from ..model import Case, Evidence, GpuPast
from . import evidence as of_node
from .aliases import WITHHELD, Aliases

# These are about the whole cluster, and name any tenant's objects. The other limits leave them out too.
OF_THE_CLUSTER = ("node.objects", "placement.policy")
# A finding of these quotes a series' labels, or an earlier failure.
QUOTING = ("monitoring.rules", "gpu.history")
MISSPELT = "If it should have one, check the spelling in gpufleet_only_namespaces."


def _is_the_teams(check: Check, namespaces: tuple[str, ...]) -> bool:
    if area_of(check.id) == "tenant":
        return check.namespace in namespaces if check.namespace else check.status == "skipped"
    # Saved evidence has that of its own run.
    return check.id not in (*OF_THE_CLUSTER, "attribution.namespace")


def _observed(check: Check, aliases: Aliases | None) -> Check:
    if check.id == "node.pool" and check.node:
        # It names the pods there, and they are not in the evidence.
        return replace(check, message="no pool of the description selects the node, so it was not verified")
    if check.id in QUOTING and (check.status == "fail" or check.node):
        return replace(check, message=WITHHELD)
    return replace(check, message=aliases.text(check.message)) if aliases else check


def _of_namespaces(nodes: list[Evidence], namespaces: tuple[str, ...]) -> Iterator[Check]:
    """It suggests no spelling, since that would be another team's name."""
    holders = Counter(pod["metadata"]["namespace"] for evidence in nodes for pod in evidence.pods if holds_gpu(pod))
    for name in namespaces:
        if holders[name]:
            yield of_namespace(Check("attribution.namespace", "pass", f"{holders[name]} of its pods hold GPUs"), name)
        else:
            message = "no pod of this namespace holds a GPU on the nodes that were verified"
            yield of_namespace(Check("attribution.namespace", "warn", message, MISSPELT), name)


def _past(past: GpuPast) -> GpuPast:
    """An event's findings quote an earlier failure."""
    return {**past, "events": [{**event, "findings": event["findings"] and [WITHHELD]} for event in past["events"]]}


def of_team(case: Case, namespaces: tuple[str, ...]) -> Case:
    aliases: dict[str | None, Aliases] = {evidence.name: Aliases(namespaces) for evidence in case.nodes}
    nodes = [of_node.of_team(evidence, namespaces, aliases[evidence.name]) for evidence in case.nodes]
    observed = [
        _observed(check, aliases.get(check.node)) for check in case.observed if _is_the_teams(check, namespaces)
    ]
    observed += _of_namespaces(nodes, namespaces)
    history = case.history and list(map(_past, case.history))
    return replace(case, nodes=nodes, observed=observed, examined={}, history=history)
