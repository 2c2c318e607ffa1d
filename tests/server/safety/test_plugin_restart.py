"""A device plugin's restart keeps to the budget, the halt and the cordon that maintenance has."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

from tests.support.simulation.wire import Killed

NAMES = ["n1", "n2", "n3"]
NEW = {"device_plugin": "example.com/plugin:2"}
UNAVAILABLE = "it is down, on hold or in maintenance"


@pytest.fixture
def fleet(cluster):
    return cluster.provision(training=NAMES)


def restart(run):
    run.settings["images"] = NEW
    run.site()
    return next(result for name, result in run.results if name == "device_plugin_pods")


def cordoned(fleet):
    return [name for name in NAMES if fleet.node(name) and fleet.is_cordoned(name)]


def current(fleet):
    return [
        pod["spec"]["nodeName"] for pod in fleet.pods() if pod["spec"]["containers"][0]["image"] == NEW["device_plugin"]
    ]


def count_cordons(fleet):
    """After each write to a node from now on."""
    counts = []
    fleet.wire.after_write.append(lambda write: "/nodes/" in write.path and counts.append(len(cordoned(fleet))))
    return counts


def at_first_restart(fleet, event):
    def hook(write):
        if write.method == "DELETE":
            fleet.wire.after_write.remove(hook)
            event()

    fleet.wire.after_write.append(hook)


def maintain_n3(fleet):
    run = fleet.run()
    run.step("n3", "claimed")
    run.step("n3", "drained")
    return run


SPENT = "the maintenance budget of 1 is used up by n3"
OBSTACLES = {
    "on hold": (lambda fleet: fleet.hold("n3"), 1, {"n3": UNAVAILABLE}, []),
    "sick": (lambda fleet: fleet.raise_xid("n3"), 1, {"n3": "the plugin reports a GPU as unhealthy"}, []),
    "cordoned": (lambda fleet: fleet.cordon("n3"), 1, {"n1": SPENT, "n2": SPENT}, ["n3"]),
    "cordoned, with room": (lambda fleet: fleet.cordon("n3"), 2, {}, ["n3"]),
    "down, with room": (lambda fleet: fleet.set_ready("n3", False), 2, {"n3": UNAVAILABLE}, []),
    "in maintenance, with room": (maintain_n3, 2, {"n3": UNAVAILABLE}, ["n3"]),
}


@pytest.mark.parametrize(("obstacle", "budget", "left", "stay_cordoned"), OBSTACLES.values(), ids=OBSTACLES)
def test_which_plugins_stay_and_check_mode_agrees(fleet, obstacle, budget, left, stay_cordoned):
    obstacle(fleet)
    run = fleet.run(images=NEW, upgrade_max_unavailable=budget)
    plan = run.module("fleet_info")
    run._apply("device-plugin", plan)
    arguments = {"pools": plan["pools"], "max_unavailable": str(budget), "wait_timeout": 6}
    check = fleet.run(check_mode=True)
    predicted = check.module("device_plugin_pods", **arguments)
    result = run.module("device_plugin_pods", **arguments)
    assert (result["left"], sorted(result["replaced"])) == (left, [name for name in NAMES if name not in left])
    assert (sorted(current(fleet)), cordoned(fleet)) == (sorted(result["replaced"]), stay_cordoned)
    assert (predicted, check.writes) == (result, [])


@pytest.mark.parametrize(
    "other", [restart, lambda run: run.maintain(nodes=["n3"], reboot=True)], ids=["restart", "maintenance"]
)
def test_two_runs_keep_to_one_budget(fleet, other):
    counts = count_cordons(fleet)
    first, second = fleet.run(), fleet.run()

    def later():
        fleet.clock.sleep(1)
        other(second)

    def earlier():
        if other is not restart:
            fleet.clock.sleep(2)
        restart(first)

    fleet.clock.together(earlier, later)
    assert (max(counts), sorted(current(fleet)), cordoned(fleet)) == (1, NAMES, [])


def test_the_canary_goes_alone_and_the_others_together(fleet):
    counts = count_cordons(fleet)
    restart(fleet.run(upgrade_max_unavailable=3))
    assert counts == [1, 0, 1, 2, 1, 0]


def test_a_slot_that_never_frees_ends_the_wait(fleet):
    maintain_n3(fleet)
    result = restart(fleet.run())
    assert (result["replaced"], result["left"]["n1"], result["left"]["n2"]) == ([], SPENT, SPENT)


def test_a_plugin_that_fails_stops_other_runs(fleet):
    other = fleet.run()
    fleet.machines["n1"].plugin_crashes = True
    with pytest.raises(FleetError, match="The new device plugin on n1 does not advertise the node's GPUs"):
        restart(fleet.run())
    assert (current(fleet), cordoned(fleet)) == (["n1"], [])
    assert other.step("n2", "claimed")["outcome"] == "stopped"


def test_a_broken_plugin_is_replaced_though_the_budget_is_spent(fleet):
    fleet.machines["n1"].plugin_crashes = True
    with pytest.raises(FleetError, match="does not advertise the node's GPUs"):
        fleet.run(images={"device_plugin": "example.com/plugin:bad"}).site()
    fleet.machines["n1"].plugin_crashes = False
    fleet.cordon("n3")
    result = restart(fleet.run())
    assert (result["replaced"], result["left"]) == (["n1", "n3"], {"n2": SPENT})


def test_a_failure_in_another_run_stops_the_restarts(fleet):
    other = fleet.run(upgrade_max_unavailable=3)
    other.step("n3", "claimed")
    at_first_restart(fleet, lambda: other.step("n3", "failed", failure="the firmware is bad"))
    result = restart(fleet.run(upgrade_max_unavailable=3))
    assert (result["replaced"], result["left"]["n2"]) == (["n1"], "the roll-out stopped, since n3 failed")


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_node_that_vanishes_is_no_failure(fleet, name):
    at_first_restart(fleet, lambda: fleet.remove_node(name))
    result = restart(fleet.run())
    assert (result["replaced"], result["left"]) == ([other for other in NAMES if other != name], {})


@pytest.mark.parametrize("method", ["PATCH /api/v1/nodes/", "DELETE"], ids=["after the cordon", "after the deletion"])
def test_a_killed_restart_is_finished_by_the_next_run(fleet, method):
    killed = fleet.run()
    fleet.wire.after_write.append(
        lambda write: write.run is killed and repr(write).startswith(method) and killed.kill()
    )
    with pytest.raises(Killed):
        restart(killed)
    assert cordoned(fleet) == ["n1"]
    restart(fleet.run())
    assert (sorted(current(fleet)), cordoned(fleet), fleet.record("n1")) == (NAMES, [], {})
