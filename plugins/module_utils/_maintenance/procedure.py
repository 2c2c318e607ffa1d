"""The steps of one node's maintenance. Each can be repeated, and each records its phase on the node."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass

from .._common import POOL, FleetError, Json, attempts, listed
from .._fleet import survey
from .._fleet.description import Fleet
from .._kube import agent, pod_exec
from .._kube.client import NODES, Client
from .._kube.objects import annotations_of, is_ready
from . import budget, drain, gpu_clients, inspection, ledger, record
from .budget import Answer, Run

REBOOT = [*agent.ON_NODE, "systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "--unit=gpufleet-reboot", "systemctl", "reboot"]
UNREACHABLE = "it became unreachable during its maintenance"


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

    @property
    def work(self) -> str:
        return f"{self.reason} {self.revision}".strip()

    def _node(self) -> Json:
        return self.client.node(self.name)

    def _advance(self, paused: bool | None = None, **changes: object) -> Json:
        """Only while the slot is still ours: another run may have adopted it."""
        if not ledger.renew(self.client, self.name, self.run):
            raise FleetError(f"This run does not hold the slot of {self.name}. Claim it first; if it was claimed, another run has taken it over.")
        return self.client.update_node(self._node(), lambda node: record.advance(node, paused, **changes))

    def obstacle(self, node: Json) -> str | None:
        """Why the node is not for this run, before it is cordoned."""
        earlier, settings = record.of(node), self.fleet.upgrade
        if record.HOLD in annotations_of(node):
            return f"it has the annotation {record.HOLD}"
        if earlier:
            return None if earlier["reason"] == self.reason else f"it is in another maintenance ({earlier['reason']})"
        if settings.stop_after is not None and time.time() > self.run.started + settings.stop_after:
            return "the time to start nodes is over"
        if is_ready(node) and not settings.wait_for_jobs and (busy := drain.Occupants(self.client, self.name, self.scope).blockers(settings.evict)):
            return f"it is busy with {listed(busy)}"
        return None

    def _take_slot(self, entries: Json) -> Answer:
        nodes = list(self.client.each(NODES, POOL))
        answer = budget.decide(entries, nodes, self.name, self.run, self.work, self.fleet.upgrade.max_unavailable, time.time())
        if answer.outcome == "go":
            entries["slots"][self.name] = ledger.lease(self.run)
        return answer

    def claim(self) -> Json:
        survey.read_fleet_record(self.client, self.fleet)
        answer = budget.halted(ledger.read(self.client), self.run) or Answer("waiting")
        for _ in attempts(self.timeout, 2) if answer.outcome == "waiting" else ():
            node = self._node()
            # A node that another run has in hand is waited for, whatever its state.
            in_hand = self.name in budget.live_slots(ledger.read(self.client), time.time())
            obstacle = None if in_hand else self.obstacle(node)
            answer = Answer("skipped", obstacle) if obstacle else ledger.update(self.client, self._take_slot)
            if answer.outcome != "waiting":
                break
        return _result(answer.outcome, answer.why or "it has a slot", changed=answer.outcome == "go")

    def _give_back(self, done: bool) -> None:
        def free(entries: Json) -> None:
            entries["slots"].pop(self.name, None)
            if done:
                entries["done"][self.name] = {"run": self.run.id, "work": self.work, "time": time.time()}

        self.client.update_node(self._node(), record.lift)
        ledger.update(self.client, free)

    def _step_back(self, answer: Answer) -> Json:
        if record.of(self._node()).get("touched"):
            raise FleetError(f"{self.name} is half changed, and its maintenance cannot go on: {answer.why}.")
        self._give_back(done=False)
        return _result(*answer)

    def drain(self) -> Json:
        node = self._advance()
        if not record.of(node) and (stop := budget.halted(ledger.read(self.client), self.run)):
            return self._step_back(stop)
        if not is_ready(node):
            raise FleetError(f"{self.name} is not Ready, so it cannot be maintained. Repair it, or leave it out with gpufleet_only_nodes.")
        earlier = record.of(self.client.update_node(node, lambda fresh: record.cordon(fresh, self.reason)))
        settings = self.fleet.upgrade
        for _ in attempts(settings.wait_for_jobs, 3):
            present = drain.Occupants(self.client, self.name, self.scope)
            if not present.blockers(evict=False):
                break
            if not earlier["touched"] and (stop := budget.halted(ledger.read(self.client), self.run)):
                return self._step_back(stop)
        if busy := present.blockers(settings.evict):
            return self._step_back(Answer("skipped", f"it is busy with {listed(busy)}"))
        evicted = drain.evict_all(self.client, self.name, self.scope, settings.evict, settings.drain_timeout)
        change_done = earlier["phase"] == "changed" and earlier.get("revision") == self.revision
        if not earlier["touched"]:
            self._advance(phase="drained")
        return _result("go", f"evicted {listed(evicted)}" if evicted else "it is idle", evicted=evicted, change_done=change_done)

    def pause(self, clients: bool) -> Json:
        self._advance(paused=clients, phase="changing", touched=True, failure=None)
        holders = gpu_clients.await_release(self.client, self.name, self.timeout) if clients else []
        return _result("go", "it is ready for the change", holders=holders)

    def reboot(self) -> Json:
        """Only a new boot id proves it, so the command's own fate does not matter."""
        earlier = self._advance(touched=True)["status"]["nodeInfo"]["bootID"]
        with contextlib.suppress(pod_exec.OutcomeUnknown):
            finished = pod_exec.run(self.client, agent.require(self.client, self.name), REBOOT, seconds=30)
            if finished.status:
                raise FleetError(f"{self.name} refused to reboot: {finished.stderr.decode(errors='replace').strip()}")
        for _ in attempts(self.timeout, 2):
            node = self._node()
            if node["status"]["nodeInfo"]["bootID"] != earlier and is_ready(node):
                with contextlib.suppress(FleetError):
                    agent.ask(self.client, agent.require(self.client, self.name), "holders")
                    return _result("go", "it has rebooted")
        raise FleetError(f"{self.name} is not back {self.timeout:.0f} s after its reboot. Look at the machine.")

    def verify(self) -> Json:
        self._advance(paused=False, phase="changed", revision=self.revision)
        inspection.await_health(self.client, self.fleet, self.name, self.timeout)
        return _result("go", "it passes its checks")

    def release(self) -> Json:
        entries, node = ledger.read(self.client), self._node()
        if budget.live_slots(entries, time.time()).get(self.name, self.run.id) != self.run.id:
            raise FleetError(f"Another run is working on {self.name}. Wait for it, or end it.")
        if not record.of(node) and self.name not in entries["slots"]:
            return _result("done", "it is in service", changed=False)
        self._give_back(done=entries["slots"].get(self.name, {}).get("run") == self.run.id)
        return _result("done", "it stays cordoned, as it was found" if record.of(node).get("was_cordoned") else "it is back in service")

    def fail(self, failure: str) -> Json:
        """Stops the roll-out. An unchanged node is given back, and a changed one stays cordoned with the reason."""

        def halt(entries: Json) -> bool:
            entries["halt"] = {"run": self.run.id, "node": self.name, "time": time.time()}
            ours = entries["slots"].get(self.name, {}).get("run") == self.run.id
            if ours:
                entries["slots"][self.name] = {"run": None, "expires": 0}
            return bool(ours)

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
