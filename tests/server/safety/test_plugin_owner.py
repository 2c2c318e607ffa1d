"""Whose device plugin serves a pool is read from live nodes, and a pool is never left without ours in silence."""

import pytest

POOL = {"name": "training", "selector": {"rack": "training"}}


@pytest.mark.parametrize(("names", "warned"), [(["n1", "n2"], False), (["n1"], True)])
def test_a_dead_nodes_count_of_gpus_is_not_anothers_plugin(cluster, names, warned):
    cluster.provision(training=names)
    cluster.set_ready("n1", False)
    cluster.run(only_pools="training").teardown()
    assert cluster.node("n1")["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    plan = cluster.run().module("fleet_info")
    assert plan["pools"][0]["owners"]["plugin"] == "gpufleet"
    assert any("the GPU count of n1 may be stale" in warning for warning in plan["warnings"]) == warned


def test_a_pool_that_is_left_to_another_plugin_says_so_until_that_is_described(cluster):
    cluster.add_node("n1", "training", has_own_plugin=True)
    cluster.add_node("n2", "training")

    def warnings(**pool):
        return [
            warning for warning in cluster.run(pools=[POOL | pool]).site()["warnings"] if "device plugin" in warning
        ]

    for __ in range(2):
        (warning,) = warnings()
        assert warning.startswith(
            "Pool training does not get gpufleet's device plugin, since another one is provided by a service on "
        )
        assert "No GPU is advertised on n2. Set owners: {plugin: external}" in warning
    assert warnings(owners={"plugin": "external"}) == []


@pytest.mark.parametrize(("others", "owner"), [([], "external"), (["n2"], "gpufleet")])
def test_the_last_answer_holds_only_while_no_live_node_speaks_against_it(cluster, others, owner):
    cluster.add_node("n1", "training", has_own_plugin=True)
    cluster.provision(training=others)
    cluster.set_ready("n1", False)
    assert cluster.run().module("fleet_info")["pools"][0]["owners"]["plugin"] == owner
