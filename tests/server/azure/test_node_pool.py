import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import pools
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure.client import Arm, Write
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import aks_sign_in
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.aks_sign_in import ARGUMENTS
from azure.mgmt.containerservice import models

from tests.support import arm

A100 = {"vm_size": "Standard_NC24ads_A100_v4"}
SPOT = "kubernetes.azure.com/scalesetpriority"
EVERYTHING = {
    **A100,
    **{
        "max_count": "4",
        "zones": [2, "1"],
        "os_sku": "Ubuntu2404",
        "os_disk_type": "managed",
        "os_disk_size_gb": 256,
        "mig_profile": "mig3g",
    },
    **{
        "gpu_driver": "install",
        "management_mode": "unmanaged",
        "max_surge": "33%",
        "drain_timeout": "2h",
        "soak": 300,
        "undrainable": "cordon",
    },
    **{
        "labels": {"team": "a"},
        "taints": ["gpu=yes:NoSchedule"],
        "tags": {"Cost": 12},
        "properties": {"maxPods": 60, "scaleDownMode": "Deallocate"},
    },
    "subnet_id": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n/subnets/gpu",
}


def client(azure):
    return Arm(aks_sign_in.of_module(dict.fromkeys(ARGUMENTS) | arm.sign_in(azure.settings)))


def edit(azure, **changes):
    """As another owner would."""
    other = client(azure)
    other.converge(
        pools.resource(other, "gpu"), lambda pool: Write("PUT", {"properties": {**pool["properties"], **changes}})
    )


def test_the_judge_of_bodies_finds_faults():
    body = {"properties": {"vm_size": "x", "count": "1", "gpuProfile": {"driver": "install"}, "nodeLabels": {"a": 1}}}
    assert arm.faults(body, models.AgentPool) == [
        f".properties.{name}" for name in ("vm_size", "count", "gpuProfile.driver", "nodeLabels.a")
    ]


def test_a_pool_is_predicted_made_left_alone_and_deleted(azure, pool):
    assert (pool(**EVERYTHING, check_mode=True)["diff"]["after"]["gpuInstanceProfile"], azure.writes()) == ("MIG3g", [])
    made = pool(**EVERYTHING)["pool"]["properties"]
    assert (made["provisioningState"], made["count"], made["availabilityZones"], made["maxPods"]) == (
        "Succeeded",
        0,
        ["1", "2"],
        60,
    )
    assert (
        made["upgradeSettings"].items()
        >= {"maxSurge": "33%", "drainTimeoutInMinutes": 120, "nodeSoakDurationInMinutes": 5}.items()
    )
    assert azure.writes()[0]["headers"]["if-none-match"] == "*"
    assert not pool(**{**EVERYTHING, "vm_size": "standard_nc24ads_a100_v4", "spot": False, "tags": {"cost": "12"}})[
        "changed"
    ]
    with pytest.raises(FleetError, match="add confirm: gpu"):
        pool(state="absent")
    assert [pool(state="absent", confirm="gpu", check_mode=check)["changed"] for check in (True, False, False)] == [
        True,
        True,
        False,
    ]
    assert [request["method"] for request in azure.writes()] == ["PUT", "DELETE"]


def test_others_keys_and_spots_own_are_kept(azure, pool):
    found = pool(**A100, spot=True, labels={"team": "a", "old": "1"}, taints=["old=1:NoSchedule"], tags={"old": "1"})[
        "pool"
    ]["properties"]
    edit(
        azure,
        nodeLabels={**found["nodeLabels"], "theirs": "1"},
        nodeTaints=[*found["nodeTaints"], "theirs=1:NoSchedule"],
        tags={**found["tags"], "owner": "x"},
    )
    after = pool(labels={"team": "b"}, taints=[], tags={})["pool"]["properties"]
    assert after["nodeLabels"] == {"team": "b", "theirs": "1", SPOT: "spot"}
    assert sorted(azure.writes()[-1]["body"]["properties"]["nodeTaints"]) == [
        f"{SPOT}=spot:NoSchedule",
        "theirs=1:NoSchedule",
    ]
    assert sorted(after["tags"]) == ["gpufleet-keys", "owner"]
    with pytest.raises(FleetError, match="the label theirs with another owner's value"):
        pool(labels={"theirs": "2"})
    assert pool(labels={"theirs": "2"}, take_over=True)["pool"]["properties"]["nodeLabels"] == {
        "theirs": "2",
        SPOT: "spot",
    }


def test_nothing_stale_is_sent_when_the_pool_changes_between_the_read_and_the_write(azure, pool, monkeypatch):
    pool(**A100, max_count=4, count=1)
    reading, pending = (
        Arm.settled,
        [lambda: azure.control("scale", "gpu", "3") or edit(azure, nodeLabels={"theirs": "1"})],
    )

    def overtaken(*arguments):
        found = reading(*arguments)
        while pending:
            pending.pop()()
        return found

    monkeypatch.setattr(Arm, "settled", overtaken)
    after = pool(max_count=5, count=1)["pool"]["properties"]
    assert (after["count"], after["maxCount"], after["nodeLabels"]) == (3, 5, {"theirs": "1"})
    refused, accepted = azure.writes()[-2:]
    assert (refused["status"], accepted["status"], "nodeImageVersion" in accepted["body"]["properties"]) == (
        412,
        200,
        False,
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"vm_size": "Standard_NC48ads_A100_v4"}, "vm_size from Standard_NC24ads_A100_v4 to Standard_NC48ads_A100_v4"),
        ({"mig_profile": "disabled"}, "the MIG profile from MIG1g to none"),
        ({"spot": True, "zones": [1]}, "zones from none to ['1'], spot from Regular to Spot"),
        ({"management_mode": "managed"}, "management_mode from Unmanaged to Managed"),
        ({"properties": {"kubeletDiskType": "Temporary"}}, "kubeletDiskType from OS to Temporary"),
    ],
)
def test_an_immutable_field_needs_a_new_pool(azure, pool, change, named):
    pool(**A100, mig_profile="MIG1g")
    for check_mode in (True, False):
        with pytest.raises(FleetError) as raised:
            pool(**change, check_mode=check_mode)
        assert f"Pool gpu needs a new pool to change {named}." in str(raised.value)
    assert len(azure.writes()) == 1


def test_what_disrupts_can_be_left_out(azure, pool):
    pool(**A100, count=2, taints=["a=1:NoExecute"])
    azure.control("publish-image")
    desired = {
        "count": 1,
        "os_sku": "Ubuntu2404",
        "taints": ["a=2:NoExecute"],
        "labels": {"team": "a"},
        "node_image": "latest",
    }
    careful = pool(**desired, may_disrupt=False)
    assert [step.split()[1] for step in careful["deferred"]] == ["os_sku", "count", "a=2:NoExecute", "to"]
    assert [careful["pool"]["properties"][key] for key in ("count", "nodeTaints", "nodeLabels")] == [
        2,
        ["a=1:NoExecute"],
        {"team": "a"},
    ]
    done = pool(**desired)["pool"]["properties"]
    assert (
        done["count"],
        done["nodeTaints"],
        done["nodeImageVersion"] != careful["pool"]["properties"]["nodeImageVersion"],
    ) == (1, ["a=2:NoExecute"], True)
    assert not pool(**desired)["changed"]


def test_a_failed_pool_is_never_ok(azure, pool):
    azure.control("fail-next", "ZonalAllocationFailed")
    with pytest.raises(
        FleetError, match=r"^Pool gpu: the operation ended as Failed\. .*Try other zones, another size, or later\.$"
    ):
        pool(**A100)
    with pytest.raises(FleetError, match="it is Failed in Azure"):
        pool(**A100, may_disrupt=False)
    assert pool(**A100, check_mode=True)["diff"]["before"] == {"provisioningState": "Failed"}
    assert pool(**A100)["pool"]["properties"]["provisioningState"] == "Succeeded"


def test_it_joins_a_running_operation_and_waits_out_a_throttle(azure, pool):
    pool(**A100)
    azure.control("busy", "gpu", "2")
    assert "a real run waits" in pool(count=2, check_mode=True)["warnings"][0]
    with pytest.raises(FleetError, match="still busy after 0 s"):
        pool(count=2, timeout=0)
    azure.control("throttle", "2")
    assert pool(count=2)["pool"]["properties"]["count"] == 2
    assert [request["status"] for request in azure.requests if request["status"] > 404] == [429, 429]


@pytest.mark.parametrize(
    ("control", "arguments", "message"),
    [
        (("quota", "StandardNCADSA100v4Family", "24"), {**A100, "count": 2}, "Ask Azure for more quota"),
        ((), {"vm_size": "Standard_NC1_Nothing"}, "Choose a size that the region offers"),
        (("stop",), A100, "is stopped. Start it"),
        ((), {**A100, "cluster": "other"}, "Check the subscription, the resource group"),
        ((), {}, "cannot be created without a vm_size"),
    ],
)
def test_a_refusal_is_one_line_with_the_fix(azure, pool, control, arguments, message):
    if control:
        azure.control(*control)
    with pytest.raises(FleetError, match=message) as raised:
        pool(**arguments)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gpu-1"}, "up to 12 lower-case"),
        ({"min_count": 1}, "max_count is missing"),
        ({"min_count": 3, "max_count": 2}, "must satisfy min_count <= count"),
        ({"spot": True, "max_surge": 1}, "not for a Spot pool"),
        ({"spot_max_price": 1}, "Add spot: true"),
        ({"max_surge": 0}, "must be above 0"),
        ({"drain_timeout": 30}, "A bare number is seconds"),
        ({"labels": {"node-role.kubernetes.io/gpu": ""}}, "AKS reserves the domain"),
        ({"properties": {"gpuProfile": {"driver": "None"}}}, "Use gpu_driver"),
        ({"properties": {"nodeImageVersion": "x"}}, "cannot be passed"),
        ({"vm_size": "Standard_NC4as_T4_v3", "mig_profile": "MIG1g"}, "has T4"),
    ],
)
def test_bad_input_never_reaches_azure(azure, pool, arguments, message):
    with pytest.raises(FleetError, match=message):
        pool(**arguments)
    assert azure.requests == []
