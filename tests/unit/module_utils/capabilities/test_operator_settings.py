from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator import taints
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator.settings import (
    VIRTUAL_GPUS,
    Settings,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.gpu_operator import Operator

SELECTED = {"name": "gpu", "selector": {"a": "b"}}
SHARED = {**SELECTED, "time_slicing": {"replicas": 2}}
SPOT = {"name": "gpu", "aks": {"vm_size": "Standard_NC4as_T4_v3", "spot": True, "gpu_driver": "none"}}
SPOT_KEY = "kubernetes.azure.com/scalesetpriority"


def fleet(pool, values=None):
    operator = {"nvidia": {"chart": "./chart", "values": values or {}}}
    return description.parse(
        {"name": "prod", "aks": {"resource_group": "ml", "cluster": "prod"}, "pools": [pool], "operator": operator}
    )


def changes(pool, **exporter):
    operator = Operator({"kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": {"dcgmExporter": exporter}})
    found = SimpleNamespace(fleet=fleet(pool), nodes=[], operated=lambda pool: {"exporter"})
    return Settings(None, operator, found).work_out().values


@pytest.mark.parametrize(
    ("pool", "exporter", "host_pid"),
    [
        (SHARED, {}, True),
        (SHARED, {"env": [VIRTUAL_GPUS], "hostPID": False}, True),
        (SHARED, {"env": [VIRTUAL_GPUS], "hostPID": True}, None),
        (SHARED, {"env": [{**VIRTUAL_GPUS, "value": "false"}]}, None),
        (SELECTED, {}, None),
    ],
)
def test_the_exporter_sees_the_hosts_processes_where_it_tells_sharers_apart(pool, exporter, host_pid):
    assert changes(pool, **exporter).get("dcgmExporter.hostPID") is host_pid


def test_the_exporter_of_a_shared_gpu_may_read_pods_also_where_their_labels_are_off():
    assert "dcgmExporter.enablePodUID" not in changes(SHARED)
    assert changes(SHARED, podLabelAllowlistRegex=["^team$"])["dcgmExporter.enablePodUID"] is True


def test_the_operands_tolerate_azures_spot_taint():
    assert [entry["key"] for entry in changes(SPOT)["daemonsets.tolerations"]] == ["nvidia.com/gpu", SPOT_KEY]


def test_node_discovery_tolerates_the_pools_taints_and_keeps_its_other_values():
    described = fleet(SPOT, {taints.DISCOVERY: {"worker": {"config": "kept"}}})
    worker = taints.for_discovery(described.operator["nvidia"], described.pools).values[taints.DISCOVERY]["worker"]
    assert (worker["config"], [entry["key"] for entry in worker["tolerations"]][1:]) == (
        "kept",
        ["nvidia.com/gpu", SPOT_KEY],
    )


@pytest.mark.parametrize(
    ("pool", "values"),
    [(SELECTED, {}), (SPOT, {"nfd": {"enabled": False}}), (SPOT, {taints.DISCOVERY: {"worker": {"tolerations": []}}})],
)
def test_the_charts_values_stay_where_discovery_needs_nothing_or_is_the_users(pool, values):
    described = fleet(pool, values)
    assert taints.for_discovery(described.operator["nvidia"], described.pools).values == values
