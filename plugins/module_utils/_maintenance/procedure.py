"""The steps of one node's maintenance. Each can be repeated, and each records its phase on the node."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from .. import _clock
from .._common import POOL, FleetError, Json, attempts, listed
from .._driver import notes
from .._fleet import survey
from .._fleet.description import Fleet
from .._kube import agent, pod_exec
from .._kube.client import NODES, Client
from .._kube.objects import allocatable_gpus, annotations_of, is_cordoned, is_ready
from .._verify.model import Evidence
from .._verify.probe_pods import NO_AMD_PROBE, can_probe
from . import budget, cuda_probe, drain, gpu_clients, inspection, ledger, record
from .budget import Answer, Run

REBOOT = [*agent.ON_NODE, "systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "--unit=gpufleet-reboot", "systemctl", "reboot"]
UNREACHABLE = "it became unreachable during its maintenance"


class Interrupted(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


def _result(outcome: str, text: str, changed: bool = True, **more: object) -> Json:
    return {"changed": changed, "outcome": outcome, "msg": text, **more}


@dataclass
class Maintenance:
    client: Client
    fleet: Fleet
    run: Run
    name: str
    reason: str
    revision: str
    scope: str
    timeout: float
    probe: bool

    @property
    def work(self) -> str:
        return f"{self.reason} {self.revision}".strip()

    def _node(self) -> Json:
        return self.client.node(self.name)

    def _hold_slot(self) -> None:
        if not ledger.renew(self.client, self.name, self.run):
            raise FleetError(f"This run does not hold the slot of {self.name}. Claim it first; if it was claimed, another run has taken it over.")

    def _advance(self, paused: bool | None = None, **changes: object) -> Json:
        """Only while the slot and the cordon are still ours: another run or a person may have come between."""

        def patch(node: Json) -> Json | None:
            if not is_cordoned(node) or record.of(node).get("reason") != self.reason:
                raise FleetError(f"{self.name} is not under this maintenance's cordon, so pods may have landed on it. Run again to drain it.")
            return record.advance(node, paused, **changes)

        self._hold_slot()
        return self.client.update_node(self._node(), patch)

    def _occupants(self) -> drain.Occupants:
        return drain.Occupants(self.client, self.name, self.scope, self.fleet.agent, record.of(self._node()).get("bystanders", []))

    def obstacle(self, node: Json) -> str | None:
        """Why the node is not for this run, before it is cordoned."""
        earlier, settings = record.of(node), self.fleet.upgrade
        if record.HOLD in annotations_of(node):
            return f"it has the annotation {record.HOLD}"
        if earlier and earlier["reason"] != self.reason:
            return f"it is in another maintenance ({earlier['reason']})"
        if earlier:
            return "the change of its driver or OS is unfinished" if earlier.get("probe") and not self.probe else None
        if settings.stop_after is not None and _clock.now() > self.run.started + settings.stop_after:
            return "the time to start nodes is over"
        if is_ready(node) and not settings.wait_for_jobs and (busy := self._occupants().blockers(settings.evict)):
            return f"it is busy with {listed(busy)}"
        return None

    def _take_slot(self, entries: Json) -> Answer:
        nodes = list(self.client.each(NODES, POOL))
        answer = budget.decide(entries, nodes, self.name, self.run, self.work, self.fleet.upgrade.max_unavailable, _clock.now())
        passed = [name for name, done in entries["done"].items() if done["run"] == self.run.id]
        if answer.outcome == "go" and self.probe and (why := notes.unproven(nodes, self.name, passed)):
            return Answer("waiting" if budget.live_slots(entries, _clock.now()) else "skipped", why)
        if answer.outcome == "go":
            entries["slots"][self.name] = ledger.lease(self.run)
        return answer

    def claim(self) -> Json:
        survey.read_fleet_record(self.client, self.fleet)
        answer = budget.halted(ledger.read(self.client), self.run) or Answer("waiting")
        for __ in attempts(self.timeout, 2) if answer.outcome == "waiting" else ():
            node = self._node()
            # A node that another run has in hand is waited for, whatever its state.
            in_hand = self.name in budget.live_slots(ledger.read(self.client), _clock.now())
            obstacle = None if in_hand else self.obstacle(node)
            answer = Answer("skipped", obstacle) if obstacle else ledger.update(self.client, self._take_slot)
            if answer.outcome != "waiting":
                break
        return _result(answer.outcome, answer.why or "it has a slot", changed=answer.outcome == "go")

    def _give_back(self, done: bool, any_reason: bool = False) -> None:
        def free(entries: Json) -> None:
            entries["slots"].pop(self.name, None)
            if done:
                entries["done"][self.name] = {"run": self.run.id, "work": self.work, "time": _clock.now()}

        self.client.update_node(self._node(), lambda node: record.lift(node) if any_reason or record.of(node).get("reason") == self.reason else None)
        ledger.update(self.client, free)

    def _keep_cordoned(self, node: Json) -> Json | None:
        if record.of(node).get("reason", self.reason) != self.reason:
            raise Interrupted(Answer("skipped", f"it is in another maintenance ({record.of(node)['reason']})"))
        if not record.of(node).get("touched"):
            if record.HOLD in annotations_of(node):
                raise Interrupted(Answer("skipped", f"it has the annotation {record.HOLD}"))
            if stop := budget.halted(ledger.read(self.client), self.run):
                raise Interrupted(stop)
        if not is_ready(node):
            raise FleetError(f"{self.name} is not Ready, so it cannot be maintained. Repair it, or leave it out with gpufleet_only_nodes.")
        return record.cordon(node, self.reason)

    def _look(self) -> drain.Occupants:
        """A wait can take hours, so the right to go on is checked anew before each look at the node."""
        self._hold_slot()
        self.client.update_node(self._node(), self._keep_cordoned)
        return self._occupants()

    def _empty(self) -> list[str]:
        settings = self.fleet.upgrade
        for __ in attempts(settings.wait_for_jobs, 3):
            present = self._look()
            if not present.blockers(evict=False):
                break
        if busy := present.blockers(settings.evict):
            raise Interrupted(Answer("skipped", f"it is busy with {listed(busy)}"))
        return drain.evict_all(self.client, self.name, self._look, settings.evict, settings.drain_timeout)

    def _answers(self, node: Json) -> bool:
        with contextlib.suppress(FleetError):
            pod = agent.require(self.client, self.name)
            return is_ready(node) and (agent.lacks_python(pod) or bool(agent.ask(self.client, pod, "holders")))
        return False

    def drain(self) -> Json:
        if self.fleet.agent and record.of(self._node()).get("phase") in ("changing", "reverting"):
            # The run that was cut off may have left it in a reboot.
            any(self._answers(self._node()) for __ in attempts(self.timeout, 2))
        try:
            evicted = self._empty()
        except Interrupted as interruption:
            earlier = record.of(self._node())
            if earlier.get("touched") and earlier["reason"] == self.reason:
                raise FleetError(f"{self.name} is half changed, and its maintenance cannot go on: {interruption.answer.why}.") from None
            self._give_back(done=False)
            return _result(*interruption.answer)
        earlier = record.of(self._node())
        if not earlier.get("touched"):
            self._advance(phase="drained")
        change_done = earlier["phase"] == "changed" and earlier.get("revision") == self.revision
        return _result("go", f"evicted {listed(evicted)}" if evicted else "it is idle", evicted=evicted, change_done=change_done, since=earlier["since"])

    def _note_xids(self) -> None:
        """Once for each piece of work, so that a second try does not excuse what the first one caused."""
        node = self._node()
        if not record.has_noted_xids(node, self.work):
            self._advance(xids=record.note_xids(node, self.work, inspection.fatal_xids(self.client, self.fleet, node)))

    def pause(self, clients: bool) -> Json:
        self._note_xids()
        self._advance(paused=clients, phase="changing", touched=True, failure=None, probe=self.probe or None)
        holders = gpu_clients.await_release(self.client, self.name, self.timeout) if clients else []
        if holders:
            self._advance(bystanders=sorted(set(map(drain.identity, holders))))
        return _result("go", "it is ready for the change", holders=holders)

    def reboot(self) -> Json:
        """Only a new boot id proves it, so the command's own fate does not matter."""
        earlier = self._advance(touched=True)["status"]["nodeInfo"]["bootID"]
        with contextlib.suppress(pod_exec.OutcomeUnknown):
            finished = pod_exec.run(self.client, agent.require(self.client, self.name), REBOOT, seconds=30)
            if finished.status:
                raise FleetError(f"{self.name} refused to reboot: {finished.stderr.decode(errors='replace').strip()}")
        for __ in attempts(self.timeout, 2):
            node = self._node()
            if node["status"]["nodeInfo"]["bootID"] != earlier and self._answers(node):
                return _result("go", "it has rebooted")
        raise FleetError(f"{self.name} is not back {self.timeout:.0f} s after its reboot. Look at the machine.")

    def verify(self) -> Json:
        self._advance(paused=False, phase="changed", revision=self.revision)
        evidence = inspection.await_health(self.client, self.fleet, self.name, self.timeout)
        result = self._probe(evidence)
        if standing := inspection.standing_xids(evidence):
            result["warnings"] = [*result.get("warnings", []), *standing]
        return result

    def _probe(self, evidence: Evidence) -> Json:
        if not (self.probe and self.fleet.upgrade.probe):
            return _result("go", "it passes its checks")
        if not can_probe(evidence, self.fleet):
            return _result("go", "it passes its checks", warnings=[f"No probe ran on {self.name}, since {NO_AMD_PROBE}."])
        if not allocatable_gpus(evidence.node):
            return _result("go", "it passes its checks", warnings=[f"No CUDA probe ran on {self.name}, since it has no device plugin yet."])
        shown = cuda_probe.run(self.client, self.fleet, evidence)
        return _result("go", f"it passes its checks, and {shown}")

    def _halt(self, entries: Json) -> bool:
        """Whether the slot is ours."""
        entries["halt"] = {"run": self.run.id, "node": self.name, "time": _clock.now()}
        return bool(entries["slots"].get(self.name, {}).get("run") == self.run.id)

    def revert(self, failure: str, clients: bool) -> Json:
        """Stops the roll-out first, since going back can take minutes."""
        if not ledger.update(self.client, self._halt) or not record.of(self._node()).get("touched"):
            return _result("skipped", "it was not changed")
        if not self._answers(self._node()):
            raise FleetError(f"{self.name} does not answer.")
        if busy := replace(self, scope="gpu")._occupants().blockers(evict=False):
            raise FleetError(f"{self.name} is busy with {listed(busy)}.")
        node = self._advance(paused=clients, phase="reverting", failure=failure[:500])
        if clients:
            gpu_clients.await_release(self.client, self.name, self.timeout)
        return _result("go", "it is ready to go back", since=record.of(node)["since"])

    def release(self) -> Json:
        entries, node = ledger.read(self.client), self._node()
        if budget.live_slots(entries, _clock.now()).get(self.name, self.run.id) != self.run.id:
            raise FleetError(f"Another run is working on {self.name}. Wait for it, or end it.")
        if not record.of(node) and self.name not in entries["slots"]:
            return _result("done", "it is in service", changed=False)
        self._give_back(done=entries["slots"].get(self.name, {}).get("run") == self.run.id, any_reason=True)
        return _result("done", "it stays cordoned, as it was found" if record.of(node).get("was_cordoned") else "it is back in service")

    def fail(self, failure: str) -> Json:
        """Stops the roll-out. An unchanged node is given back, and a changed one stays cordoned with the reason."""

        def halt(entries: Json) -> bool:
            ours = self._halt(entries)
            if ours:
                entries["slots"][self.name] = {"run": None, "expires": 0}
            return ours

        if not ledger.update(self.client, halt):
            return _result("failed", "It was not touched.")
        node = self._node()
        if not record.of(node).get("touched"):
            self._give_back(done=False)
            return _result("failed", "It is unchanged, and was given back.")
        self.client.update_node(node, lambda fresh: record.advance(fresh, paused=False, phase="failed", failure=failure[:500]))
        return _result("failed", "It stays cordoned. Run again to retry it.")

    def lost(self, names: list[str]) -> list[str]:
        """Those of the hosts that left the play while they held one of this run's slots."""
        slots = ledger.read(self.client)["slots"] if names else {}
        return [name for name in names if slots.get(name, {}).get("run") == self.run.id]
