import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import PoolPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs import upgrade
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.upgrade import Pending

TAINT = {"key": "team", "value": "ml", "effect": "NoExecute"}
TRAINING = {"name": "training", "selector": {"rack": "a"}, "labels": {"t": "ml"}, "taints": [TAINT], "take_over": True}
POOLS = [PoolPlan("inference", {"rack": "b"}, nodes=["n0"]), PoolPlan(**TRAINING, nodes=["n1", "n2"])]
NOTHING = {
    "drain": "gpu",
    "taints": None,
    "driver": False,
    "operator": False,
    "layout": False,
    "probe": False,
    "undo": False,
}
DRIVER = {"driver": True, "probe": True, "undo": True}


@pytest.mark.parametrize(
    ("work", "steps"),
    [
        (["taints"], {"drain": "all", "taints": TRAINING}),
        (["driver"], DRIVER),
        (["driver", "reboot"], {**DRIVER, "drain": "all"}),
        (["operator"], {"operator": True, "probe": True}),
        (["layout"], {"layout": True}),
        (["taints", "driver", "layout"], {**DRIVER, "drain": "all", "taints": TRAINING, "layout": True}),
    ],
)
def test_a_nodes_steps_follow_from_its_work(work, steps):
    assert upgrade.plan(POOLS, Pending(**dict.fromkeys(work, ("n1",)))) == {
        "nodes": ["n1"],
        "drain_all": ["n1"] if "drain" in steps else [],
        "steps": {"n1": {**NOTHING, **steps}},
        "default_steps": NOTHING,
    }


def test_each_node_gets_only_its_own_work():
    plan = upgrade.plan(POOLS, Pending(driver=["n2"], reboot=["n2"], layout=["n0"]))
    assert (plan["nodes"], plan["drain_all"]) == (["n0", "n2"], ["n2"])
    assert plan["steps"] == {"n0": {**NOTHING, "layout": True}, "n2": {**NOTHING, **DRIVER, "drain": "all"}}


def test_a_node_that_joined_after_the_plan_is_not_drained_for_its_taints():
    plan = upgrade.plan(POOLS, Pending(taints=["new"]))
    assert (plan["nodes"], plan["drain_all"]) == ([], [])
