"""Replacing outdated device plugin pods.

A new plugin forgets which GPUs were unhealthy, so this is not left to the DaemonSet.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json, ModuleResult
from ..._clients.kube import agent, rollout
from ..._clients.kube.client import METADATA, NODES, Client, pod_path, selecting
from ..._maintenance import budget, departure, lease, ledger
from ..._maintenance.budget import Answer, Run
from ..._model import predictions
from ..._model.acceptance.gate import waits_at_gate
from ..._model.kube.objects import allocatable_gpus, annotations_of, is_leaving, is_ours, is_ready, labels_of, name_of
from ..._model.kube.pod_trouble import trouble_of
from ..._model.names import APP, OURS, POOL, SYSTEM_NAMESPACE
from ..._model.records import maintenance_record
from ..._model.records.ledger_record import Ledger
from . import health

REASON = "device plugin restart"
UNAVAILABLE = "it is down, on hold or in maintenance"
# The plugin has no probe, so one that is about to fail is Ready for a moment.
STEADY_POLLS = 3


def _successor(client: Client, name: str, old: Json) -> Json | None:
    plugins = (pod for pod in client.pods_on(name) if is_ours(pod, "device-plugin"))
    return next((pod for pod in plugins if pod["metadata"]["uid"] != old["metadata"]["uid"]), None)


def _await_successor(client: Client, name: str, old: Json, seconds: float) -> bool:
    """Whether the new pod serves. On a node that the old one did not serve, it may wait at the gate instead."""
    cause = f"not after {seconds:.0f} s"
    steady = 0
    for __ in attempts(seconds, waiting_for=f"the new device plugin on {name} to offer its GPUs"):
        pod = _successor(client, name, old)
        if pod and (trouble := trouble_of(pod, client.all_of("v1", "Event", SYSTEM_NAMESPACE))):
            cause = trouble
            break
        serves = bool(pod and is_ready(pod) and allocatable_gpus(client.node(name)))
        is_held = bool(pod and waits_at_gate(pod) and not is_ready(old))
        steady = steady + 1 if serves or is_held else 0
        if steady == STEADY_POLLS:
            return serves
    raise FleetError(
        f"The new device plugin on {name} does not advertise the node's GPUs: {cause}. "
        "The other nodes keep the old one."
    )


def _is_restarting(node: Json) -> bool:
    return maintenance_record.is_own_work(node, REASON)


def _is_available(node: Json) -> bool:
    in_other_work = maintenance_record.read(node) and not _is_restarting(node)
    is_kept = maintenance_record.HOLD in annotations_of(node) or maintenance_record.is_quarantined(node)
    return is_ready(node) and not in_other_work and not is_kept


def _as_given_back(node: Json) -> Json:
    """The node as check mode counts it. A real run first lifts the cordon of an earlier restart."""
    return maintenance_record.as_lifted(node) if _is_restarting(node) else node


def _as_out(node: Json) -> Json:
    """The node as out of service. With a broken plugin it offers no GPU, so its repair costs no capacity."""
    return {**node, "spec": {**node["spec"], "unschedulable": True}}


def _outdated_pods(client: Client, names: set[str]) -> dict[str, Json]:
    """The outdated plugin pods, by node. Those that are broken already come first."""
    daemon_sets = client.all_of("apps/v1", "DaemonSet", SYSTEM_NAMESPACE, selecting({**OURS, APP: "device-plugin"}))
    behind = [item for item in daemon_sets if is_ours(item) and not rollout.is_updated(item)]
    pods = [pod for item in behind for pod, current in rollout.daemon_pods(client, item) if not current]
    staying = [pod for pod in pods if not is_leaving(pod) and pod["spec"].get("nodeName") in names]
    staying.sort(key=lambda pod: (is_ready(pod), pod["spec"]["nodeName"]))
    return {pod["spec"]["nodeName"]: pod for pod in staying}


@dataclass
class Restarts:
    """One roll-out of the plugin. `queue` has the outdated pods by node, and `left` says by node why one stays."""

    client: Client
    max_unavailable: str
    seconds: float
    check_mode: bool
    queue: dict[str, Json]
    run: Run = field(default_factory=lease.new_run)
    replaced: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    # The nodes whose new pod waits at the gate, and so proves nothing.
    held: set[str] = field(default_factory=set)

    def _lift(self, name: str) -> bool:
        """Whether there was a cordon to lift. A run that has taken the slot over relies on it."""
        node = departure.find(self.client, name)
        if not node or not _is_restarting(node) or not ledger.renew(self.client, name, self.run):
            return False
        self.client.update_node(node, lambda fresh: maintenance_record.lift(fresh) if _is_restarting(fresh) else None)
        return True

    def clear_up(self, name: str) -> bool:
        """Lifts the cordon of a run that was killed. False if that run lives."""
        if self.check_mode:
            return True
        return lease.take(self.client, name, self.run).outcome == "go" and self._lift(name)

    def _answer(self, entries: Ledger, nodes: dict[str, Json], name: str) -> Answer:
        if name not in nodes:
            return Answer("gone")
        if not _is_available(nodes[name]):
            return Answer("skipped", UNAVAILABLE)
        if not is_ready(self.queue[name]):
            nodes = {**nodes, name: _as_out(nodes[name])}
        # With no id, since the canary is seen to here: the ledger's record of finished work is for maintenance.
        asker = Run("", self.run.started)
        return budget.decide(entries, list(nodes.values()), name, asker, REASON, self.max_unavailable, clock.now())

    def _take_slots(self, entries: Ledger) -> dict[str, Answer]:
        """The answers for the head of the queue, up to a full batch or a node that must wait."""
        # A write whose reply was lost may have taken some already.
        for name in ledger.slots_of(entries, self.run):
            del entries["slots"][name]
        members = (node for node in self.client.each(NODES) if POOL in labels_of(node) or name_of(node) in self.queue)
        nodes = {
            name_of(node): _as_given_back(node) if self.check_mode else node for node in members if not is_leaving(node)
        }
        # Until one has worked, each is a canary.
        size = budget.allowance(self.max_unavailable, len(nodes)) if set(self.replaced) - self.held else 1
        answers = {}
        for name in self.queue:
            answers[name] = self._answer(entries, nodes, name)
            if answers[name].outcome == "go":
                entries["slots"][name] = ledger.lease(self.run)
                size -= 1
            if not size or answers[name].outcome == "waiting":
                break
        return answers

    def _next_answers(self) -> dict[str, Answer]:
        """The answers for at least one node of the queue."""
        if self.check_mode:
            # A real run waits for the slots of others.
            answers = self._take_slots({**ledger.read(self.client), "slots": {}})
            return {name: answer for name, answer in answers.items() if answer.outcome != "waiting"}
        for __ in attempts(
            max(self.seconds, lease.ADOPT_SECONDS),
            lease.POLL_SECONDS,
            waiting_for="a maintenance slot, to replace a device plugin",
        ):
            answers = ledger.update(self.client, self._take_slots)
            if settled := {name: answer for name, answer in answers.items() if answer.outcome != "waiting"}:
                return settled
        (waiting,) = answers.values()
        return dict.fromkeys(self.queue, Answer("skipped", waiting.why))

    def _replace(self, node: Json, pod: Json) -> Answer:
        """Replaces the pod under a cordon, since a kubelet with no plugin would reject new GPU pods."""
        name = name_of(node)
        lease.require(self.client, name, self.run)
        node = self.client.update_node(
            node, lambda fresh: maintenance_record.cordon(fresh, REASON) if _is_available(fresh) else None
        )
        try:
            if not _is_available(node):
                return Answer("skipped", UNAVAILABLE)
            self.client.delete(pod_path(pod))
            if not _await_successor(self.client, name, pod, self.seconds):
                self.held.add(name)
            return Answer("done")
        finally:
            self._lift(name)

    def _restart(self, name: str, agents: dict[str, Json]) -> Answer:
        """Takes one node's turn. Earlier nodes may have taken minutes, so the node and its pod are read anew."""
        outdated = self.queue[name]
        node = departure.find(self.client, name)
        pod = self.client.get(pod_path(outdated))
        if not node or not pod or is_leaving(pod) or pod["metadata"]["uid"] != outdated["metadata"]["uid"]:
            return Answer("gone")
        if blocker := health.blocker(self.client, node, pod, agents):
            return Answer("skipped", blocker)
        if self.check_mode:
            return Answer("done")
        try:
            return self._replace(node, pod)
        except FleetError:
            if not departure.find(self.client, name):
                return Answer("gone")
            ledger.halt(self.client, name, self.run)
            raise

    def roll_out(self) -> None:
        agents = agent.find(self.client) if self.queue else {}
        while self.queue:
            answers = self._next_answers()
            batch = [name for name, answer in answers.items() if answer.outcome == "go"]
            answers.update(zip(batch, concurrently(lambda name: self._restart(name, agents), batch), strict=True))
            for name, answer in answers.items():
                del self.queue[name]
                if answer.outcome == "done":
                    self.replaced.append(name)
                elif answer.outcome != "gone":
                    self.left[name] = answer.why
            if not self.check_mode:
                ledger.free(self.client, self.run)


def converge(client: Client, names: set[str], max_unavailable: str, seconds: float, check_mode: bool) -> ModuleResult:
    """Replaces the outdated plugins of these nodes, within the budget that all runs share."""
    nodes = (node for node in client.each(NODES, accept=METADATA) if name_of(node) in names)
    left_cordoned = [name_of(node) for node in nodes if _is_restarting(node)]
    restarts = Restarts(client, max_unavailable, seconds, check_mode, _outdated_pods(client, names))
    cleared = []
    if left_cordoned or restarts.queue:
        with lease.holding(client, restarts.run):
            cleared = concurrently(restarts.clear_up, left_cordoned)
            restarts.roll_out()
    replaced, left = restarts.replaced, restarts.left
    reasons = listed(f"{name} ({reason})" for name, reason in left.items())
    return {
        "changed": bool(replaced) or any(cleared),
        "replaced": replaced,
        "left": left,
        "predictions": [
            *(predictions.on_node("device plugin pod", name) for name in replaced),
            *(predictions.disruption("restart_plugin", name) for name in replaced),
            *(predictions.on_node("leftover cordon", name, action="remove") for name in left_cordoned),
            *(predictions.skipped("outdated device plugin", name, why) for name, why in left.items()),
        ],
        "warnings": [f"The device plugin stays outdated on {reasons}."] if left else [],
        "diff": {"before": dict.fromkeys(replaced, "outdated"), "after": dict.fromkeys(replaced, "current")},
    }
