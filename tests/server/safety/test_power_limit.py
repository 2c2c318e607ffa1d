"""Which nodes get a power limit, and which give it back. The node's own part is in tests/unit/plugin_utils."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.agent import NodeFailure

from tests.support.simulation.machines import NO_BELONGINGS

BEFORE, AFTER = ({"limit_mw": watts * 1000, "persistence": True} for watts in (700, 500))
DIFFERS = {
    "gpus": [{"index": 0, "before": BEFORE, "after": AFTER}],
    "recorded_watts": None,
    "record_differs": True,
    "errors": [],
}
SAME = {"gpus": [], "recorded_watts": 500, "record_differs": False, "errors": []}
OUT_OF_RANGE = NodeFailure({"failure": "GPU 0 (Tesla T4) accepts 60 to 70 W", "invalid": True})
OURS = {**NO_BELONGINGS, "power_limit": {"watts": 500, "obstacle": None}, "files": ["power.json"]}


@pytest.fixture
def fleet(cluster):
    cluster.provision(training=["n1", "n2", "n3"], inference=["m1"])
    cluster.settings["pools"][0]["power_limit_watts"] = 500
    for machine in cluster.machines.values():
        machine.answers |= {"power plan": DIFFERS, "power": DIFFERS, "power put back": {}, "forget": {}}
    return cluster


def converge(cluster, **options):
    run = cluster.run(**options)
    return run.module("fleet_power", pools=run.module("fleet_info")["pools"])


def asked(cluster, action):
    return [name for name, machine in cluster.machines.items() if action in dict(machine.asked)]


def test_busy_nodes_that_differ_are_changed_with_no_cordon(fleet):
    fleet.add_pod("train", "n1")
    fleet.machines["n3"].answers["power plan"] = SAME
    predicted = converge(fleet, check_mode=True)
    assert asked(fleet, "power") == []
    assert converge(fleet) == predicted
    assert (predicted["changed"], predicted["nodes"], asked(fleet, "power")) == (True, ["n1", "n2"], ["n1", "n2"])
    assert predicted["diff"]["after"]["n1"] == {"GPU 0": "500 W, persistence mode on", "at boot": "500 W"}
    assert ({write.method for write in fleet.writes}, fleet.machines["m1"].asked) == ({"EXEC"}, [])


def test_only_a_pool_with_a_limit_tells_its_agent(fleet):
    limited, plain = (pool["wish"] for pool in fleet.run().module("fleet_info")["pools"])
    assert limited == {**plain, "power_limit_watts": 500}
    assert sorted(plain) == ["mig", "owns_mig", "replicas", "starts_new_nodes", "strategy"]


@pytest.mark.parametrize(("scope", "nodes"), [({"only_nodes": "n2"}, ["n2"]), ({"only_pools": "inference"}, [])])
def test_a_node_out_of_scope_is_not_asked(fleet, scope, nodes):
    assert converge(fleet, **scope)["nodes"] == asked(fleet, "power plan") == nodes


def test_one_node_that_cannot_take_the_limit_stops_the_change_of_all(fleet):
    fleet.machines["n3"].answers["power plan"] = OUT_OF_RANGE
    with pytest.raises(FleetError, match=r"Pool training: power_limit_watts is 500, which n3 cannot.*60 to 70 W"):
        converge(fleet)
    assert asked(fleet, "power") == []


def test_a_held_node_and_a_dead_one_are_named_and_stop_no_other(fleet):
    fleet.hold("n1")
    fleet.set_ready("n2", False)
    result = converge(fleet)
    assert result["nodes"] == asked(fleet, "power") == ["n3"]
    assert result["warnings"] == [
        "The power limit is not applied on n1: it has the annotation gpufleet/hold.",
        "The power limit is not applied on n2: it is not Ready.",
    ]


@pytest.mark.parametrize("action", ["power plan", "power"])
def test_a_node_that_fails_is_named_and_stops_no_other(fleet, action):
    fleet.machines["n1"].answers[action] = NodeFailure({"failure": "NVML did not answer"})
    result = converge(fleet)
    assert result["nodes"] == ["n2", "n3"]
    assert result["warnings"] == ["The power limit is not applied on n1: NVML did not answer."]


def test_without_the_agent_it_is_refused_by_the_plan(fleet):
    with pytest.raises(FleetError, match="power_limit_watts needs the node agent"):
        fleet.run(agent="disabled").module("fleet_info")


def test_teardown_puts_it_back_on_a_busy_node_and_not_on_a_held_one(fleet):
    fleet.add_pod("train", "n1")
    fleet.hold("n2")
    for name in ("n1", "n2"):
        fleet.machines[name].answers["belongings"] = OURS
    predicted = fleet.run(check_mode=True).teardown()
    assert "the power limit of 500 W on n1" in predicted["removed"]
    assert asked(fleet, "power put back") == []
    result = fleet.run().teardown()
    assert asked(fleet, "power put back") == asked(fleet, "forget") == ["n1"]
    assert result["kept"] == predicted["kept"]
    assert "the power limit of 500 W on n2" in result["kept"][0]
