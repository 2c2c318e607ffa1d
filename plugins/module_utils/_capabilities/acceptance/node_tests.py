"""The tests of one idle node, under our cordon."""

from __future__ import annotations

from datetime import UTC, datetime

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._clients.kube import gpu_history
from ..._clients.kube.client import NODES, selecting
from ..._description.acceptance import TESTS
from ..._maintenance import cuda_probe, inspection
from ..._maintenance.inconclusive import Inconclusive
from ..._maintenance.release import PATIENCE
from ..._maintenance.turn import Turn
from ..._model.acceptance import sample as samples
from ..._model.acceptance.sample import Sample
from ..._model.acceptance.speed import Yardstick
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import allocatable_gpus, is_ready, name_of
from ..._model.names import POOL
from ..._model.records import maintenance_record
from ..._verify.checks import load_results, peer_checks
from ..._verify.checks.load_results import Measurement
from ..._verify.checks.remedies import accept_again
from ..._verify.checks.waivers import apply_waivers
from ..._verify.model import Evidence
from ..._verify.probes import claims, measurement
from . import examination, findings, gate, vendor_tests
from .findings import Rated

# Enough for a majority, and few enough that a node's turn costs the same in any fleet.
MOST_PEERS = 6
# These say that a described change is still to be made, which is no fault of the machine.
PENDING_CHANGES: tuple[CheckId, ...] = ("driver.version", "driver.cuda", "mig.layout")
NOT_ASKED = "it is not in the pool's acceptance.tests"
NO_AMD_LOAD = "the load is written for CUDA, and these are AMD's GPUs"


class NodeTests:
    """Each test adds to `checks`, `samples` and `not_run`."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.history = gpu_history.read(turn.client)
        self.evidence = inspection.read(turn.client, turn.fleet, turn.node())
        self.settings = self.evidence.pool.acceptance
        self._boot = maintenance_record.boot_id(turn.node())
        self._without_load: list[Check] = []
        self._checks: list[Check] = []
        self.samples: list[Sample] = []
        self.not_run: list[tuple[str, str]] = [(test, NOT_ASKED) for test in TESTS if not self._is_asked(test)]

    def _is_asked(self, test: str) -> bool:
        return test in self.settings["tests"]

    def _rate(self, found: list[Sample]) -> list[Rated]:
        return findings.rate(Yardstick(self.history, found, self.turn.run.id), found, self.settings["tolerance"])

    @property
    def rated(self) -> list[Rated]:
        return self._rate(self.samples)

    @property
    def checks(self) -> list[Check]:
        checks = [*self._without_load, *self._checks, *findings.of_speed(self.rated, self.settings["tolerance"])]
        return apply_waivers(checks, self.turn.fleet.verification.waivers, datetime.now(UTC).date())

    def _against_pool(self, evidence: Evidence) -> list[Check]:
        client = self.turn.client
        members = filter(is_ready, client.each(NODES, selecting({POOL: evidence.pool.name})))
        names = [name for name in map(name_of, members) if name != evidence.name]
        peers = inspection.read_pool(client, self.turn.fleet, evidence.pool, names[:MOST_PEERS])
        return [check for check in peer_checks.of_fleet([evidence, *peers]) if check.node == evidence.name]

    def _inspect(self) -> None:
        """The checks that need no load. They follow it, and so see the XIDs and the memory errors that it caused."""
        turn = self.turn
        patience = min(turn.timeout, PATIENCE)
        evidence, __, checks = inspection.await_fitness(
            turn.client, turn.fleet, turn.node(), patience, with_clients=False, ignored=PENDING_CHANGES
        )
        node = turn.node()
        if is_ready(node) and maintenance_record.boot_id(node) == self._boot:
            self._without_load = peer_checks.merged(checks, self._against_pool(evidence))
            return
        remedy = f"Read its kernel's log, check its power supply, and {accept_again(turn.name)}."
        self._without_load = [evidence.check("node.ready", "fail", "the node went down during its test", remedy)]

    def _measure(self) -> Measurement:
        return measurement.of_closed_node(self.turn.client, self.turn.fleet, self.evidence, self.settings["seconds"])

    def _load(self) -> None:
        if self.evidence.is_amd:
            self._checks.append(self.evidence.check("acceptance.results", "skipped", NO_AMD_LOAD))
            self.not_run.append(("load", NO_AMD_LOAD))
            return
        measured = self._measure()
        self.samples = measured.samples
        if findings.is_slow(self.rated, all_reduce=False):
            repeat = self._measure()
            measured = load_results.combined(measured, repeat, best=True)
            # What was not measured twice is not blamed.
            repeated = {sample["gpu"] for sample in repeat.samples}
            self.samples = [sample for sample in measured.samples if sample["gpu"] in repeated]
        self._checks += findings.of_results(self.evidence, measured)
        if measured.gap:
            self.not_run.append(("load", measured.gap))

    def _open_gate(self) -> None:
        """The remaining tests run in pods, which get their GPUs from the plugin."""
        turn = self.turn
        gate.let_in(turn.client, turn.name)
        for __ in attempts(turn.timeout, waiting_for=f"{turn.name} to offer its GPUs"):
            if allocatable_gpus(turn.node()):
                break
        self.evidence = inspection.read(turn.client, turn.fleet, turn.node())

    def _probe(self) -> None:
        """The load ran on the host. A job also needs the plugin and the container runtime."""
        turn, evidence = self.turn, self.evidence
        remedy = "Run the verify playbook, and fix what it finds."
        if not claims.offered(evidence):
            self._checks.append(evidence.check("acceptance.pod", "unknown", "the node offers no GPU", remedy))
            return
        if why := cuda_probe.obstacle(turn.fleet, evidence):
            self._checks.append(evidence.check("acceptance.pod", "skipped", why.rstrip(".")))
            return
        try:
            shown = cuda_probe.run(turn.client, turn.fleet, evidence)
        except Inconclusive as error:
            self._checks.append(evidence.check("acceptance.pod", "unknown", str(error).rstrip("."), remedy))
        except FleetError as error:
            self._checks.append(evidence.check("acceptance.pod", "fail", str(error).rstrip("."), remedy))
        else:
            self._checks.append(evidence.check("acceptance.pod", "pass", f"the node {shown} in a pod"))

    def _with_all_reduce(self, bandwidth: float) -> list[Sample]:
        """The samples, with this rate unless they have a better one."""
        gpus = load_results.unmeasured(self.evidence) or self.samples
        together: list[Sample] = [{**gpu, "rates": {"all_reduce": bandwidth}} for gpu in gpus]
        return samples.merged([*self.samples, *together], best=True)

    def _vendor_tests(self) -> None:
        turn = self.turn
        results = vendor_tests.run(turn.client, turn.fleet, self.evidence)
        self._checks += results.checks
        self.not_run += results.not_run
        if not results.bus_bandwidth:
            return
        first = self._with_all_reduce(results.bus_bandwidth)
        if not findings.is_slow(self._rate(first), all_reduce=True):
            self.samples = first
            return
        repeat = vendor_tests.run_nccl(turn.client, turn.fleet, self.evidence)
        if repeat.bus_bandwidth:
            self.samples = self._with_all_reduce(max(results.bus_bandwidth, repeat.bus_bandwidth))
        else:
            self._checks += repeat.checks

    def _require_a_load(self) -> None:
        """Tests that were skipped prove nothing, and nor does DCGM's first level. AMD's GPUs have no load."""
        ran = examination.tests_that_ran(self._checks)
        loaded = ran - {"dcgm"} if self.settings["dcgm_level"] == 1 else ran
        rejection = maintenance_record.rejection_of(self.turn.node())
        owed = [test for test in rejection["tests"] if test not in ran] if rejection else []
        if owed:
            message = f"the node failed the test {listed(owed)}, which has not run since"
            self._add_unknown(
                message, "Add that test to the pool's acceptance.tests, or release the node with force=true."
            )
        elif not loaded and not self.evidence.is_amd:
            self._add_unknown(
                "none of the pool's tests has put a load on this node", "Add load to the pool's acceptance.tests."
            )

    def _add_unknown(self, message: str, remedy: str) -> None:
        self._checks.append(self.evidence.check("acceptance.node", "unknown", message, remedy))

    def _leave_out_pods(self, why: str) -> None:
        self.not_run += [(test, why) for test in self.settings["tests"] if test != "load"]

    def run(self) -> None:
        if self._is_asked("load"):
            self._load()
        self._inspect()
        outcome = examination.outcome_of(self.checks)
        if gate.is_held(self.evidence):
            if outcome != "accepted":
                self._leave_out_pods("the node is held back by its gate, so no pod can use its GPUs")
                return
            self._open_gate()
        elif gate.was_waived(self.evidence) and outcome == "accepted":
            gate.let_in(self.turn.client, self.turn.name)
        # On a node with a finding, a pod's failure would only repeat it, and name no GPU.
        if outcome != "rejected":
            self._probe()
        if self._is_asked("dcgm") or self._is_asked("nccl"):
            self._vendor_tests()
            self._inspect()
        self._require_a_load()
