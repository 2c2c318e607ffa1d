"""Selector pools with no node, which is the usual state under Karpenter."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.device_plugin import node_setup
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.readings import Readings
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import pools_from_json

from tests.support import admission, platforms

KARPENTER = {"karpenter.sh/nodepool": "gpu"}


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    with platforms.running(tmp_path_factory.mktemp("platform")) as started:
        started.create(platforms.node("system-1", rack="z"))
        started.serve("karpenter.sh", "NodePool", "nodepools")
        for name in ("gpu", "other"):
            started.create({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}})
        yield started


def described(selector):
    return {"pools": [{"name": "burst", "selector": selector}], "tenants": [], "admission": {"mode": "disabled"}}


def planned(platform, selector):
    return platform.module("fleet_info", **described(selector))


def pool_check(platform, selector):
    platform.module(
        "verify",
        **described(selector),
        report_dir=str(platform.folder),
        monitoring={"stack": "existing"},
        verify_settle=0,
    )
    (check,) = [
        check
        for check in json.loads((platform.folder / "verify.json").read_text())["checks"]
        if check["id"] == "node.pool"
    ]
    return check["status"], check["message"]


def test_an_empty_node_pool_is_planned_and_says_what_is_skipped(platform):
    plan = planned(platform, KARPENTER)
    assert [(pool["name"], pool["nodes"], pool["owners"]["plugin"]) for pool in plan["pools"]] == [
        ("burst", [], "gpufleet")
    ]
    assert any("Pool burst has no node now" in warning for warning in plan["warnings"])
    assert pool_check(platform, KARPENTER) == ("skipped", "its NodePool has no node now, so no GPU was verified")


@pytest.mark.parametrize(
    ("selector", "words"),
    [({"karpenter.sh/nodepool": "gpus"}, "has no NodePool gpus"), ({"rack": "a"}, "no node has the labels rack=a")],
)
def test_a_mistyped_selector_is_still_refused(platform, selector, words):
    with pytest.raises(FleetError, match=words):
        planned(platform, selector)
    status, message = pool_check(platform, selector)
    assert (status, words in message) == ("fail", True)


def test_a_clouds_node_group_cannot_be_confirmed_and_only_warns(platform):
    assert pool_check(platform, {"eks.amazonaws.com/nodegroup": "gpu"})[0] == "warn"


@pytest.mark.parametrize(
    ("selector", "root"), [({"cloud.google.com/gke-nodepool": "gpu"}, "/home/kubernetes/bin/nvidia"), (KARPENTER, None)]
)
def test_the_first_node_gets_its_platforms_set_up(platform, selector, root):
    pools = pools_from_json(planned(platform, selector)["pools"])
    (variant,) = node_setup.converge(Readings(platform.client), pools, False, True)["variants"]
    assert variant["driver_root"] == root


ONE_POOL = {
    "matchExpressions": [
        {"key": "karpenter.sh/nodepool", "operator": "In", "values": ["gpu"]},
        {"key": "later", "operator": "Exists"},
    ]
}


@pytest.mark.parametrize(
    "placement",
    [
        {"nodeSelector": {"nvidia.com/gpu.present": "true", **KARPENTER}},
        {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ONE_POOL]}}
            }
        },
    ],
    ids=["selector", "affinity"],
)
def test_anothers_plugin_that_may_come_to_the_first_node_keeps_ours_away(platform, placement):
    spec = {
        **placement,
        "containers": [{"name": "plugin", "image": "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"}],
        "volumes": [{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
    }
    plugin = platform.create(admission.item("DaemonSet", spec, "kube-system"))
    try:
        assert planned(platform, KARPENTER)["pools"][0]["owners"]["plugin"] == "external"
        assert any(
            "It does not get gpufleet's device plugin" in warning
            for warning in planned(platform, KARPENTER)["warnings"]
        )
        assert planned(platform, {"karpenter.sh/nodepool": "other"})["pools"][0]["owners"]["plugin"] == "gpufleet"
    finally:
        platform.client.delete(platform.client.path_of(plugin))
