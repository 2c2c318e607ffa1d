"""The server looks up a binding's role for any account but an administrator's, also in a dry run."""

import json

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client
from ansible_collections.gpufleet.cluster.plugins.modules import tenants

from lab.host.system import wait_until
from tests.support import lab
from tests.support.admission import SETTINGS

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def maintainer(cluster, tmp_path):
    for item in yaml.safe_load((lab.CHECKOUT / "extensions/maintainer.yml").read_text())["items"]:
        apply.send(cluster.client, item)
    granted = cluster.client.request(
        "POST", "/api/v1/namespaces/gpufleet-system/serviceaccounts/gpufleet-maintainer/token", {"spec": {}}
    )
    with open(cluster.access["kubeconfig"]) as file:
        config = json.load(file)
    config["users"][0]["user"]["token"] = granted["status"]["token"]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    access = {"kubeconfig": str(tmp_path / "kubeconfig")}
    last_right = {
        "spec": {"resourceAttributes": {"namespace": "gpufleet-monitoring", "verb": "get", "resource": "secrets"}}
    }
    wait_until(
        lambda: Client(access).request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", last_right)[
            "status"
        ]["allowed"],
        "the role",
    )
    return access


@pytest.mark.parametrize(("kind", "place"), [("ClusterRole", {}), ("Role", {"namespace": "jobs"})])
def test_a_binding_is_planned_with_its_new_role_and_refused_without(maintainer, kind, place):
    shared = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "reader", **place}}
    role = {**shared, "kind": kind, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}
    binding = {**shared, "kind": f"{kind}Binding", "roleRef": {"apiGroup": RBAC, "kind": kind, "name": "reader"}}
    client = Client(maintainer)
    assert [change.wanted for change in apply.plan(client, [role, binding], True)] == [role, binding]
    with pytest.raises(FleetError, match="reader was refused"):
        apply.plan(client, [binding], True)


def test_a_new_tenant_is_planned(maintainer):
    result = tenants.work(
        {**maintainer, "settings": {**SETTINGS, "tenants": [*SETTINGS["tenants"], {"name": "newcomer"}]}}, True
    )
    assert "RoleBinding newcomer/gpufleet-scraping" in result["applied"]
