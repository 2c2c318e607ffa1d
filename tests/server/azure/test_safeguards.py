import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure.client import Arm
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import safeguards

from tests.support import arm

OURS = ("gpufleet-system", "gpufleet-monitoring")
MADE = {"name": "gpu", "aks": {"vm_size": "Standard_NC4as_T4_v3"}}
SELECTED = {"name": "auto", "selector": {"karpenter.sh/nodepool": "gpu"}}


def check(azure, pool=MADE, labels=None, **variables):
    fleet = description.parse({"name": "prod", "aks": arm.sign_in(azure.settings), "pools": [pool], **variables})
    client = Arm(fleet.aks)
    nodes = [{"metadata": {"name": "n1", "labels": {"karpenter.sh/nodepool": "gpu", **(labels or {})}}}]
    return safeguards.check(client, client.running_cluster(), fleet, nodes)


def refusal(azure, *arguments, **variables):
    with pytest.raises(FleetError) as raised:
        check(azure, *arguments, **variables)
    target = f"--subscription {azure.cloud.subscription} --resource-group 'Lab-Group' --name lab"
    return str(raised.value).replace(target, "CLUSTER")


def test_no_safeguards_and_those_that_warn_pass(azure):
    assert check(azure, SELECTED) == []
    azure.control("safeguards", "Warn")
    assert check(azure, SELECTED) == []


def test_the_command_keeps_their_exclusions_and_adds_the_operators(azure):
    azure.control("safeguards", "Enforce", "theirs", "gpufleet-system")
    message = refusal(azure, operator={"nvidia": {"chart": "./chart"}})
    assert message.endswith(
        "az aks safeguards update CLUSTER --excluded-ns theirs gpufleet-system gpufleet-monitoring gpu-operator"
    )
    assert azure.writes() == []


def test_automatic_is_named_and_passes_with_exclusions_and_a_warning(azure):
    azure.control("automatic")
    assert "is AKS Automatic, and enforces Deployment Safeguards, which refuse gpufleet's pods" in refusal(azure)
    azure.control("safeguards", "Enforce", *OURS)
    (warning,) = check(azure)
    assert "refuse any change of one node's labels" in warning


def test_the_monitorings_namespace_need_not_be_excluded(azure):
    azure.control("safeguards", "Enforce", "gpufleet-system")
    (warning,) = check(azure)
    assert "refuse any change of one node's labels" in warning


def test_no_exclusion_lets_us_label_a_node(azure):
    azure.control("safeguards", "Enforce", *OURS)
    assert refusal(azure, SELECTED).endswith("Have them only warn: az aks safeguards update CLUSTER --level Warn")
    assert len(check(azure, SELECTED, {"gpufleet/pool": "auto"})) == 1
    azure.control("automatic")
    assert "az aks update CLUSTER --sku base && az aks safeguards update" in refusal(azure, SELECTED)


def test_a_managed_system_pool_is_refused_whatever_is_excluded(azure):
    azure.control("automatic", "managed-system-pool")
    azure.control("safeguards", "Enforce", *OURS)
    assert refusal(azure).endswith("az aks update CLUSTER --sku base")


def test_an_identity_that_may_not_ask_gets_a_warning(azure):
    azure.control("safeguards", "Enforce")
    azure.control("hide-safeguards")
    (warning,) = check(azure)
    assert ("Azure did not say" in warning, "deploymentSafeguards/read" in warning) == (True, True)
