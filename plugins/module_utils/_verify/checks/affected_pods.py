"""The pods that a hardware finding affects. No I/O.

They are added last, so that settling, causes, waivers and the history see a finding that no pod's start or end changes.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import full_name, holds_gpu
from ..model import Evidence
from . import grants
from .chain import links
from .gpu_readings import last_known_uuid

MOST_IN_MESSAGE = 4
MOST_IN_ENTRY = 64
FAULTS: frozenset[CheckId] = frozenset(
    (
        *("gpu.responds", "gpu.count", "gpu.xid", "gpu.ecc", "gpu.health", "gpu.remapping", "gpu.retired_pages"),
        *("gpu.thermal", "gpu.nvlink", "gpu.pcie", "gpu.history", "node.rdma", "node.conditions", "driver.fabric"),
    )
)
# Any other status of these says only that the node was not read.
DRIVERS: tuple[CheckId, ...] = ("driver.nvml", "driver.amdgpu")


def _is_fault(check: Check) -> bool:
    if check.id in DRIVERS:
        return check.status == "fail" or bool(check.waiver)
    return check.id in FAULTS and check.status not in ("pass", "skipped")


class Holders:
    """A node's GPU pods, by the UUID of the physical GPU that each is on."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.names = grants.pods_by_uid(evidence)
        self.lost = [last_known_uuid(evidence, gpu) for gpu in evidence.gpus or [] if not gpu["uuid"]]
        kubelet = evidence.answer["kubelet"] if evidence.answer else None
        self.allocations = [grant for grant in grants.of_node(evidence) if grant.device]
        self.knows_allocations = bool(kubelet and not kubelet["error"] and evidence.gpus is not None)

    @cached_property
    def card_of(self) -> dict[str | None, str | None]:
        """By each name that the kubelet may have for a GPU or a part of it."""
        cards: dict[str | None, str | None] = {uuid: uuid for uuid in self.lost}
        cards.update({uuid: uuid for uuid, __ in self.evidence.exported or {}})
        cards.update({gpu["uuid"]: gpu["uuid"] for gpu in self.evidence.gpus or []})
        cards.update({name: device.card for device in links.devices(self.evidence) for name in device.ids})
        return cards

    @cached_property
    def by_card(self) -> defaultdict[str | None, set[str]]:
        """Under None are the pods whose device leads to no known GPU, as a slice of a lost one."""
        pods: defaultdict[str | None, set[str]] = defaultdict(set)
        for grant in self.allocations:
            pods[self.card_of.get(grant.device)].add(grant.pod)
        # A pod may use a GPU that the kubelet did not give it.
        for device in links.devices(self.evidence):
            uids = (process["pod_uid"] for process in device.processes or [])
            pods[device.card].update(self.names[uid] for uid in uids if uid in self.names)
        if not self.knows_allocations:
            for (uuid, __), series in (self.evidence.exported or {}).items():
                pods[uuid] |= series.pods & self.asking
        return pods

    @cached_property
    def asking(self) -> set[str]:
        return {full_name(pod) for pod in self.evidence.pods if holds_gpu(pod)}

    def on_node(self) -> set[str]:
        return self.asking.union(*self.by_card.values())

    def on(self, cards: list[str | None]) -> set[str]:
        return {pod for card in cards for pod in self.by_card.get(card, ())}

    def unplaced(self) -> set[str]:
        """The GPU pods of which no source tells the GPU."""
        return self.on_node() - self.on([card for card in self.by_card if card])


def _affected(check: Check, holders: Holders) -> tuple[str, set[str]]:
    """The pods, and the words that go before them."""
    cards = [check.device, *check.also]
    if check.id == "gpu.responds" and holders.knows_allocations:
        # A GPU that does not answer lists no slices.
        return "Pods on it", holders.on([*cards, None])
    if not check.device or check.device not in holders.card_of:
        return "GPU pods on the node", holders.on_node()
    pods = holders.on(cards)
    if not holders.knows_allocations and (unplaced := holders.unplaced()):
        return "Pods that may be on it", pods | unplaced
    return "Pods on them" if check.also else "Pods on it", pods


def _naming(check: Check, holders: Holders) -> Check:
    title, pods = _affected(check, holders)
    names = sorted(filter(holders.evidence.reports_on, pods))
    if not names:
        return check
    message = f"{check.message.removesuffix('.')}. {title}: {listed(names, MOST_IN_MESSAGE)}"
    return replace(check, message=message, pods=names[:MOST_IN_ENTRY])


def named(checks: list[Check], nodes: list[Evidence]) -> list[Check]:
    """The checks, with the pods of each hardware finding."""
    faulty = {check.node for check in checks if _is_fault(check)}
    holders = {evidence.name: Holders(evidence) for evidence in nodes if evidence.name in faulty}
    return [
        _naming(check, holders[check.node]) if check.node in holders and _is_fault(check) else check for check in checks
    ]
