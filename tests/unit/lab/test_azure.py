"""The stand-in for Azure, with no cluster: against Microsoft's own clients, and against recorded traffic."""

import json
import re
import time

import pytest
import requests
from azure.core.exceptions import ClientAuthenticationError
from azure.identity import ClientSecretCredential, WorkloadIdentityCredential
from azure.mgmt.containerservice import ContainerServiceClient

from lab.azure.server import running

A100 = {"vmSize": "Standard_NC24ads_A100_v4"}
PREVIEW = "2026-08-02-preview"


@pytest.fixture
def azure(tmp_path):
    with running(tmp_path) as started:
        yield started


def sign_in(azure, kind=ClientSecretCredential, **changes):
    settings = azure.settings
    proof = (
        {"client_secret": settings["client_secret"]}
        if kind is ClientSecretCredential
        else {"token_file_path": settings["federated_token_file"]}
    )
    options = {name: settings[name] for name in ("tenant_id", "client_id", "authority")} | proof | changes
    return kind(**options, disable_instance_discovery=True, connection_verify=settings["ca_cert"])


class Client:
    def __init__(self, azure):
        self.azure = azure
        self.token = sign_in(azure).get_token(f"{azure.settings['endpoint']}/.default").token

    def __call__(self, method, path, body=None, version="2026-09-01", headers=None):
        url = (
            path
            if path.startswith("https:")
            else f"{self.azure.settings['endpoint']}{self.azure.cloud.cluster_id}{path}?api-version={version}"
        )
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        return requests.request(
            method, url, json=body, headers=headers, verify=self.azure.settings["ca_cert"], timeout=10
        )

    def wait(self, reply):
        assert reply.ok, reply.text
        while (operation := self("GET", reply.headers["Azure-AsyncOperation"]).json())["status"] == "InProgress":
            time.sleep(0.05)
        return operation

    def put(self, properties, **options):
        return self("PUT", "/agentPools/gpu", {"properties": properties}, **options)

    def pool(self, **options):
        return self("GET", "/agentPools/gpu", **options).json()["properties"]


@pytest.fixture
def arm(azure):
    return Client(azure)


@pytest.fixture
def recording(captures):
    return lambda name: json.loads((captures.parent / f"azure/recordings/{name}.json").read_text())["exchanges"]


@pytest.mark.parametrize("kind", [ClientSecretCredential, WorkloadIdentityCredential])
def test_the_sdk_manages_a_pool(azure, kind):
    settings = azure.settings
    options = {
        "credential_scopes": [f"{settings['endpoint']}/.default"],
        "connection_verify": settings["ca_cert"],
        "polling_interval": 0.05,
    }
    pools = ContainerServiceClient(
        sign_in(azure, kind), settings["subscription_id"], base_url=settings["endpoint"], **options
    ).agent_pools
    cluster = settings["resource_group"], settings["cluster"]
    before = pools.begin_create_or_update(*cluster, "gpu", {"properties": A100}).result().properties.node_image_version
    azure.control("publish-image")
    pools.begin_upgrade_node_image_version(*cluster, "gpu").result()
    assert pools.get(*cluster, "gpu").properties.node_image_version > before
    pools.begin_delete(*cluster, "gpu").result()
    assert [pool.name for pool in pools.list(*cluster)] == ["system"]


def test_a_wrong_sign_in_is_refused(azure, arm):
    scope = f"{azure.settings['endpoint']}/.default"
    for changes, asked, code in (
        ({"client_secret": "x"}, scope, 7000215),
        ({"tenant_id": "x"}, scope, 90002),
        ({}, "api://other/.default", 500011),
    ):
        with pytest.raises((ClientAuthenticationError, ValueError)) as caught:
            sign_in(azure, **changes).get_token(asked)
        assert (
            f"AADSTS{code}" in f"{caught.value} {caught.value.__context__}"
            f" {caught.value.__cause__ and caught.value.__cause__.__context__}"
        )
    assert arm("GET", "", headers={"Authorization": "Bearer x"}).status_code == 401


@pytest.mark.parametrize("name", ["add_spot_pool", "add_gpu_pool_driver", "add_mig_pool"])
def test_a_creation_is_answered_as_recorded(arm, recording, name):
    first, *_, poll, _ = recording(name)
    sent, expected = first["request_body"]["properties"], first["response_body"]["properties"]
    reply = arm.put(sent | (A100 if "nc6s" in sent["vmSize"] else {}))
    assert (reply.status_code, set(reply.json()), "Retry-After" in reply.headers) == (
        first["status"],
        set(first["response_body"]),
        False,
    )
    shown = reply.json()["properties"]
    differing = {
        key for key in {*shown, *expected} if shown.get(key) != expected.get(key) and not re.search("Version|Size", key)
    }
    # The oldest recording is from before the last three were added or changed.
    assert differing == {"eTag", *(("maxPods", "securityProfile", "gpuProfile") if name == "add_mig_pool" else ())}
    assert set(arm.wait(reply)) == set(poll["response_body"])


def test_reads_are_answered_as_recorded(arm, recording):
    first, last = (exchange["response_body"] for exchange in recording("list_paged"))
    page = arm("GET", "/agentPools").json()
    assert set(page["value"][0]["properties"]) == {*first["value"][0]["properties"], "eTag"}
    assert arm("GET", page["nextLink"]).json() == last
    profile = arm("GET", "/agentPools/system/upgradeProfiles/default").json()
    assert set(profile["properties"]) == set(recording("get_upgrades")[0]["response_body"]["properties"])
    assert (
        arm("GET", "x").json()["error"]["code"]
        == recording("error_cluster_not_found")[0]["response_body"]["error"]["code"]
    )


@pytest.mark.parametrize(
    ("properties", "code"),
    [
        ({"vmSize": "Standard_Nothing"}, "VMSizeNotSupported"),
        ({"vmSize": "Standard_NC4as_T4_v3", "gpuInstanceProfile": "MIG1g"}, "InvalidParameter"),
        ({"count": 100}, "ErrCode_InsufficientVCPUQuota"),
        ({"nodeLabels": {"node-role.kubernetes.io/gpu": ""}}, "BadRequest"),
        ({"upgradeSettings": {"maxSurge": "0"}}, "InvalidParameter"),
        ({"upgradeSettings": {"maxSurge": 1}}, "UnmarshalError"),
        ({"scaleSetPriority": "Spot", "upgradeSettings": {"maxSurge": "1"}}, "InvalidParameter"),
        ({"gpuProfile": {"nvidia": {"migStrategy": "Mixed"}}}, "UnmarshalError"),
    ],
)
def test_a_bad_pool_is_refused(arm, properties, code):
    assert arm.put(A100 | properties).json()["code"] == code


def test_an_update_is_guarded(azure, arm):
    creation = arm.put(
        A100 | {"gpuProfile": {"nvidia": {"managementMode": "Managed", "migStrategy": "Mixed"}}}, version=PREVIEW
    )
    assert arm("GET", creation.headers["Azure-AsyncOperation"].partition("&")[0]).status_code == 400
    arm.wait(creation)
    pool = arm.pool()
    azure.control("busy", "gpu", "60")
    assert "in progress" in arm.put(pool).json()["message"]
    arm.wait(arm("POST", "/agentPools/gpu/abort"))
    assert arm.pool()["provisioningState"] == "Canceled"
    assert arm.put(pool, headers={"If-Match": pool["eTag"]}).status_code == 412
    assert arm.put(pool | {"gpuInstanceProfile": "MIG1g"}).json()["target"] == "properties.gpuInstanceProfile"
    azure.control("fail-next", "NodesNotReady")
    assert arm.wait(arm.put(pool))["error"]["code"] == "NodesNotReady"
    assert arm.wait(arm.put(pool))["status"] == "Succeeded"
    assert ["migStrategy" in shown["gpuProfile"]["nvidia"] for shown in (pool, arm.pool(version=PREVIEW))] == [
        False,
        True,
    ]
    azure.control("quota", "StandardNCADSA100v4Family", "24")
    assert arm("POST", "/agentPools/gpu/upgradeNodeImageVersion").json()["code"] == "ErrCode_InsufficientVCPUQuota"


def test_a_stale_cluster_scales_and_rolls_back(azure, arm):
    arm.wait(arm.put(A100))
    stale, before = arm("GET", "").json(), arm.pool()
    azure.control("scale", "gpu", "3")
    azure.control("publish-image")
    arm.wait(arm("POST", "/agentPools/gpu/upgradeNodeImageVersion"))
    arm.wait(arm("PUT", "", stale))
    assert arm.pool() | {"eTag": ""} == before | {"eTag": ""}


def test_windows_and_extensions_come_and_go(arm):
    window = {
        "maintenanceWindow": {"startTime": "01:00", "durationHours": 4, "schedule": {"daily": {"intervalDays": 1}}}
    }
    path = "/maintenanceConfigurations/aksManagedNodeOSUpgradeSchedule"
    assert [arm(method, path, {"properties": window}).status_code for method in ("PUT", "PUT", "DELETE", "GET")] == [
        201,
        200,
        200,
        404,
    ]
    path = "/providers/Microsoft.KubernetesConfiguration/extensions/acstor"
    for method in ("PUT", "PATCH", "DELETE"):
        assert (
            arm.wait(arm(method, path, {"properties": {"extensionType": "microsoft.azurecontainerstoragev2"}}))[
                "status"
            ]
            == "Succeeded"
        )
    assert arm("GET", path).status_code == 404
