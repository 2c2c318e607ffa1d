import json

from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import node_variants
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan, Plan, PoolPlan


def test_a_plan_survives_its_way_through_ansible():
    pool = PoolPlan("training", {"rack": "r12"}, nodes=["n1"], marks={"labels": {"team": "ml"}, "taints": []})
    plan = Plan(
        name="prod",
        context=None,
        record="{}",
        pools=[pool],
        likely_variants=[node_variants.likely_variant(pool, [])],
        revision="0123456789",
        only_nodes=[],
        agent=True,
        aks=False,
        openshift=False,
        operator=False,
        images={},
        rollout_timeout=600,
        upgrade=description.parse({}).upgrade,
        monitoring=MonitoringPlan(tenants=["vision"], settings={"interval": 15}),
    )
    registered = json.loads(json.dumps({**plan.to_json(), "changed": False, "failed": False}))
    assert registered["pool_names"] == ["training"]
    assert registered["pools"][0]["wish"] == pool.partition
    assert registered["monitoring"]["interval"] == 15
    assert Plan.from_json(registered) == plan


def test_a_pool_that_is_written_by_hand_asks_for_nothing_that_it_leaves_out():
    pool = PoolPlan.from_json({"name": "training", "nodes": ["n1"]})
    assert pool.selector == {"gpufleet/pool": "training"}
    assert (pool.node_marks, pool.operator, pool.cache, pool.driver) == (None, None, None, {})
    assert not any(pool.partition.values())
    assert "gpufleet" not in pool.owners.values()
