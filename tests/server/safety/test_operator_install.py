"""A new GPU Operator restarts its driver for our settings. Its cordon must be over before maintenance sets one."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator import driver
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.gpu_operator import UPGRADE_STATE, Operator

OPERATOR = Operator({"kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": {}})


@pytest.mark.parametrize("state", ["pod-restart-required", "validation-required"])
def test_an_upgrade_is_awaited_while_its_node_has_no_driver_pod(cluster, state):
    for name in ("a-cpu", "b-done", "c-restarting"):
        cluster.add_node(name)
    cluster.label("b-done", {UPGRADE_STATE: "upgrade-done"})
    cluster.label("c-restarting", {UPGRADE_STATE: state})
    with pytest.raises(FleetError, match=f"upgrade of c-restarting has stalled in {state} for 5 s"):
        driver.await_all(cluster.api, OPERATOR, 5)
