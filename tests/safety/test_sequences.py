"""Whatever operators do, in whatever order, the safety promises hold. docs/development.md says how to run it for longer."""

import os

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.support.simulation.cluster import Cluster
from tests.support.simulation.operators import IN_HAND, PODS, POOL_OF, POOLS, Operators
from tests.support.simulation.promises import Command

SEQUENCES = int(os.environ.get("GPUFLEET_SEQUENCES", "40"))
SEED = int(os.environ.get("GPUFLEET_SEED", "1"))
STEPS = 6

TROUBLES = ["cordon", "uncordon", "uncordon and cordon", "hold", "pause", "raise an xid", "fail a remapping", "go down", "vanish"]
JOBS = [*PODS, "start a bare process"]
REMEDIES = ["end the jobs", "lift the hold", "repair", "join"]
GPU_TAINT = "nvidia.com/gpu=present:NoSchedule"
LIMITS = [("only_nodes", ["n1"]), ("only_nodes", ["n2", "n3"]), ("only_pools", ["training"]), ("only_pools", ["inference"])]
EMPTY_LIMITS = [(variable, value) for variable in ("only_nodes", "only_pools") for value in ([], "", " ")]

nodes = st.sampled_from(sorted(POOL_OF))
events = st.sampled_from([*JOBS, *TROUBLES, "leave the selector", *REMEDIES])
limits = st.sampled_from([None] * 30 + LIMITS * 4 + EMPTY_LIMITS)
forks = st.sampled_from([1, 2])
maintenances = st.builds(
    Command,
    st.just("maintain"),
    limits,
    evict=st.booleans(),
    reason=st.sampled_from(["maintenance", "maintenance", "upgrade", "device plugin restart"]),
    tasks=st.sampled_from(["well", "well", "in an error", "with an XID"]),
    reboot=st.booleans(),
    forks=forks,
)
others = st.one_of(
    st.builds(Command, st.just("site"), limits),
    st.builds(Command, st.just("upgrade"), limits, evict=st.booleans(), forks=forks),
    st.builds(Command, st.just("release"), node=nodes),
    st.builds(Command, st.just("teardown"), limits),
)
commands = st.sampled_from([maintenances, others]).flatmap(lambda chosen: chosen)
labels = st.sampled_from([{}, {"team": "vision"}, {"team": "speech"}, {"owner": "us"}])
taints = st.sampled_from([[GPU_TAINT], [GPU_TAINT, "team=ml:NoExecute"], []])
writes = st.integers(1, 24)


class Fleet(RuleBasedStateMachine):
    def __init__(self, server, reports):
        super().__init__()
        self.server, self.monkeypatch = server, pytest.MonkeyPatch()
        self.operators = Operators(Cluster(server, self.monkeypatch), self.monkeypatch, reports)

    def teardown(self):
        self.monkeypatch.undo()
        self.server.wipe()

    @initialize(budget=st.sampled_from([1, 2, 3]), has_team=st.booleans(), history=st.lists(st.tuples(events, nodes), max_size=3))
    def begin(self, budget, has_team, history):
        self.operators.configure(upgrade_max_unavailable=budget)
        if has_team:
            self.operators.describe("inference", labels={"team": "vision"})
            self.operators.play_once(Command("site"))
        for event, node in history:
            self.operators.happen(event, node)

    @rule(pool=st.sampled_from(sorted(POOLS)), labels=labels, taints=taints, plugin=st.sampled_from([1, 2]), command=st.sampled_from(["site", "upgrade", None]))
    def edit_the_description(self, pool, labels, taints, plugin, command):
        self.operators.describe(pool, labels=labels, taints=taints)
        self.operators.configure(images={"device_plugin": f"example.com/plugin:{plugin}"} if plugin > 1 else {})
        if command:
            self.operators.play(Command(command))

    @rule(event=events, node=nodes)
    def happen(self, event, node):
        self.operators.happen(event, node)

    @rule(command=commands)
    def play(self, command):
        self.operators.play(command)

    @rule(command=commands, at_write=writes, event=st.sampled_from([None] * 8 + JOBS + TROUBLES), resume=st.sampled_from([True, True, False]))
    def kill(self, command, at_write, event, resume):
        self.operators.kill(command, at_write, event, resume)

    @rule(command=maintenances, at_write=writes, event=st.sampled_from([*PODS, *TROUBLES]), node=st.just(IN_HAND) | nodes)
    def disturb(self, command, at_write, event, node):
        self.operators.disturb(command, at_write, event, node)

    @rule(first=commands, second=commands, turns=st.lists(st.integers(0, 1), min_size=10, max_size=40))
    def race(self, first, second, turns):
        self.operators.race([first, second], turns)

    @invariant()
    def the_promises_hold(self):
        self.operators.check()


def test_the_promises_hold_in_any_sequence(server, tmp_path):
    extent = settings(max_examples=SEQUENCES, stateful_step_count=STEPS, suppress_health_check=list(HealthCheck), report_multiple_bugs=False)
    run_state_machine_as_test(seed(SEED)(lambda: Fleet(server, tmp_path)), settings=extent)
