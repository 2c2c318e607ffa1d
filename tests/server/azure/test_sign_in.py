import json
import sys

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import kubeconfig, sign_in
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.aks_sign_in import ARGUMENTS

from tests.support import arm, lab

NOTHING = dict.fromkeys(("tenant_id", "client_id", "client_secret", "subscription_id"))
TARGET = dict.fromkeys(ARGUMENTS)
PRINCIPAL = {"AZURE_SUBSCRIPTION_ID": "s", "AZURE_TENANT": "t", "AZURE_CLIENT_ID": "c", "AZURE_SECRET": "x"}


@pytest.mark.parametrize(
    "names",
    [
        {"AZURE_TENANT": "tenant_id", "AZURE_SECRET": "client_secret"},
        {"AZURE_TENANT_ID": "tenant_id", "AZURE_CLIENT_SECRET": "client_secret"},
        {"AZURE_TENANT_ID": "tenant_id", "AZURE_FEDERATED_TOKEN_FILE": "federated_token_file"},
    ],
)
def test_awxs_the_sdks_and_workload_identitys_variables_sign_in(azure, pool, monkeypatch, names):
    for name, key in {"AZURE_CLIENT_ID": "client_id", "AZURE_SUBSCRIPTION_ID": "subscription_id", **names}.items():
        monkeypatch.setenv(name, azure.settings[key])
    assert pool(name="system", **NOTHING)["pool"]["name"] == "system"


def test_the_az_login_is_asked_only_when_it_is_chosen(azure, pool, monkeypatch, tmp_path):
    settings = azure.settings
    token = (
        sign_in.credential(sign_in.resolve(TARGET | arm.sign_in(settings), {}))
        .get_token(f"{settings['endpoint']}/.default")
        .token
    )
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps({'accessToken': token, 'expires_on': 2**32})}'\n")
    (tmp_path / "az").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FleetError, match="No Azure sign-in method is set"):
        pool(name="system", client_secret=None)
    assert pool(name="system", client_secret=None, auth="cli")["pool"]["name"] == "system"


def test_a_managed_identity_is_one_credential_and_no_chain():
    # It is made and never asked, since that would call the metadata address.
    chosen = sign_in.resolve(TARGET | {"auth": "managed_identity"}, PRINCIPAL)
    assert type(sign_in.credential(chosen)).__name__ == "ManagedIdentityCredential"


def test_sovereign_clouds_have_their_own_addresses():
    chosen = [
        sign_in.resolve(TARGET, {**PRINCIPAL, "AZURE_CLOUD_ENVIRONMENT": cloud})
        for cloud in ("AzureChinaCloud", "AzureUSGovernment")
    ]
    assert [(entry.endpoint, entry.authority) for entry in chosen] == [
        ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
        ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
    ]


def test_missing_libraries_are_named(pool, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure", None)
    with pytest.raises(FleetError, match=r"lacks azure-identity.*requirements-azure\.txt"):
        pool()


def test_kubelogin_signs_in_as_the_run_does():
    plugin = {
        "command": "kubelogin",
        "args": ["get-token", "--server-id", "aks", "--client-id", "theirs", "--login", "devicecode"],
    }
    as_principal, as_user = (
        kubeconfig.unattended(plugin, sign_in.resolve(TARGET | {"auth": auth}, PRINCIPAL)) for auth in (None, "cli")
    )
    assert " ".join(as_principal["args"]) == "get-token --login spn --server-id aks --tenant-id t --client-id c"
    assert (as_principal["env"][0]["value"], as_user["args"], as_user["env"]) == (
        "x",
        ["get-token", "--login", "azurecli", "--server-id", "aks"],
        [],
    )


def test_secrets_and_signed_addresses_stay_out_of_a_verbose_log(azure, tmp_path):
    azure.control("fail-next", "NodesNotReady")
    arguments = {"name": "gpu", "vm_size": "Standard_NC4as_T4_v3", "may_disrupt": True}
    tasks = [
        {"gpufleet.cluster.aks_node_pool": {**arguments, **more}, "ignore_errors": True}
        for more in ({}, {}, {"client_secret": "{{ 'wrong' ~ 'marker' }}"})
    ]
    ansible = lab.Ansible(tmp_path)
    output = ansible.tasks(
        tasks,
        "-vvv",
        "--diff",
        "-e",
        f"@{ansible.file('aks.yml', {'gpufleet_aks': arm.sign_in(azure.settings)})}",
        inventory="localhost,",
    ).text
    assert (
        "ended as Failed" in output,
        "changed: [localhost]" in output,
        "sign-in service_principal failed" in output,
    ) == (True, True, True)
    signatures = {request["query"]["h"] for request in azure.requests if "h" in request["query"]}
    assert len(signatures) >= 1
    assert [
        secret for secret in (azure.settings["client_secret"], "wrongmarker", *signatures) if secret in output
    ] == []
