"""Real traffic of Azure, replayed through the modules."""

import contextlib
import json
import socket
from urllib.parse import urlsplit

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import pools
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure.client import Arm
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import aks_sign_in
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.aks_sign_in import ARGUMENTS

from lab.azure.entra import Entra
from lab.azure.web import Reply, serving, url_of
from lab.host.credentials import loopback_tls
from tests.support import arm

AZURE = "https://management.azure.com"
ABSENT = {"status": 404, "response_headers": {}, "response_body": {"code": "NotFound"}}
FILES = [
    *("abort", "add_gpu_pool_driver", "add_mig_pool", "add_spot_pool", "delete_pool"),
    *("error_cluster_not_found", "get_upgrades", "list_paged", "update_taints", "upgrade_node_image"),
]


def answer(body, status=200):
    return {"status": status, "response_headers": {}, "response_body": body}


def exchange(method, url, body, status=200):
    return {"method": method, "url": url, **answer(body, status)}


class Replay:
    """Answers in the recorded order. A GET out of turn gets that address's last answer, and 404 before there is one."""

    def __init__(self, folder, stack):
        manager, login = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        entra, tls = Entra(url_of(login), url_of(manager)), loopback_tls(folder)
        self.waiting, self.last, self.sent = [], {}, []
        self.settings = {
            "endpoint": url_of(manager),
            "authority": entra.authority,
            "ca_cert": str(folder / "ca.crt"),
            "tenant_id": entra.tenant,
        }
        self.settings |= {"client_id": entra.client, "client_secret": entra.secret}
        stack.enter_context(serving(manager, tls, self.reply))
        stack.enter_context(serving(login, tls, entra.answer))

    def load(self, exchanges):
        self.waiting = list(exchanges)
        parts = next(urlsplit(entry["url"]).path for entry in exchanges if "managedClusters" in entry["url"]).split("/")
        self.settings |= {"subscription_id": parts[2], "resource_group": parts[4], "cluster": parts[8]}
        self.last["/".join(parts[:9]).lower()] = answer({"properties": {}})
        self.name = parts[10] if parts[10:] else "any"

    def reply(self, request):
        path, found = request.path.lower(), None
        if self.waiting and (self.waiting[0]["method"], urlsplit(self.waiting[0]["url"]).path.lower()) == (
            request.method,
            path,
        ):
            found = self.waiting.pop(0)
        if request.method == "GET":
            found = self.last[path] = found or self.last.get(path, ABSENT)
        else:
            self.sent.append({"method": request.method, "path": request.path, "body": request.body})
        found = json.loads(
            json.dumps(found or answer({"code": "NotRecorded"}, 400)).replace(AZURE, self.settings["endpoint"])
        )
        return Reply(
            found["status"],
            found["response_body"],
            {name: text for name, text in found["response_headers"].items() if name != "content-type"},
        )

    def pool(self, **arguments):
        return arm.run("aks_node_pool", self.settings, name=self.name, **{"may_disrupt": True, **arguments})


@pytest.fixture
def recorded(captures):
    return lambda name: json.loads((captures.parent / f"azure/recordings/{name}.json").read_text())["exchanges"]


@pytest.fixture
def replay(tmp_path):
    with contextlib.ExitStack() as stack:
        server = Replay(tmp_path, stack)
        yield server
    assert server.waiting == []
    assert [fault for request in server.sent if request["body"] for fault in arm.faults_of(request)] == []


def test_every_recording_has_a_test_here(captures):
    assert sorted(path.stem for path in (captures.parent / "azure/recordings").glob("*.json")) == FILES


@pytest.mark.parametrize(
    ("name", "arguments", "alike"),
    [
        ("add_mig_pool", {"vm_size": "standard_nd96asr_v4", "mig_profile": "MIG3g"}, ("vmSize", "gpuInstanceProfile")),
        (
            "add_spot_pool",
            {"vm_size": "Standard_D4plds_v5", "spot": True, "spot_max_price": "88.88888"},
            ("scaleSetPriority", "spotMaxPrice"),
        ),
    ],
)
def test_a_creation(recorded, replay, name, arguments, alike):
    replay.load(recorded(name))
    assert [replay.pool(**arguments, labels={}, taints=[])["changed"] for _ in range(2)] == [True, False]
    theirs, ours = recorded(name)[0]["request_body"]["properties"], replay.sent[0]["body"]["properties"]
    assert [ours[key] for key in (*alike, "count", "mode", "type")] == [
        theirs[key] for key in (*alike, "count", "mode", "type")
    ]


def test_the_two_fragments_with_a_choice_of_driver(recorded, replay):
    start, running, ended, finished = recorded("add_gpu_pool_driver")
    replay.load([start, running])
    with pytest.raises(FleetError, match="still busy"):
        replay.pool(vm_size="standard_nc6s_v3", gpu_driver="none", timeout=1)
    assert replay.sent[0]["body"]["properties"]["gpuProfile"] == start["request_body"]["properties"]["gpuProfile"]
    replay.load(
        [{**start, "url": finished["url"], "response_headers": {"azure-asyncoperation": ended["url"]}}, ended, finished]
    )
    assert [replay.pool(vm_size="Standard_NC6s_v3", gpu_driver="install")["changed"] for _ in range(2)] == [True, False]


def test_a_taint_is_changed_and_then_cleared(recorded, replay):
    exchanges = recorded("update_taints")
    replay.load(exchanges[:4])
    replay.pool(taints=["key1=value2:PreferNoSchedule"], take_over=True)
    # The recorded pool has no tags, so it gets the one that was just sent.
    exchanges[3]["response_body"]["properties"]["tags"] = replay.sent[0]["body"]["properties"]["tags"]
    replay.load(exchanges[3:])
    assert [replay.pool(taints=[])["changed"] for _ in range(2)] == [True, False]
    ours = [
        {key: value for key, value in request["body"]["properties"].items() if key not in ("tags", "nodeLabels")}
        for request in replay.sent
    ]
    assert ours == [exchanges[position]["request_body"]["properties"] for position in (1, 4)]


def test_a_delete_is_waited_for(recorded, replay):
    exchanges = recorded("delete_pool")
    url = exchanges[0]["url"]
    replay.load(
        [exchange("GET", url, {"properties": {}})] * 2 + exchanges + [exchange("GET", url, {"code": "NotFound"}, 404)]
    )
    assert replay.pool(state="absent", confirm=replay.name)["changed"]


def test_the_latest_image_is_compared(recorded, replay):
    (profile,) = recorded("get_upgrades")
    latest = profile["response_body"]["properties"]["latestNodeImageVersion"]
    for image, changed in (
        (latest, False),
        (f"{latest}-2023.06.20", False),
        ("AKSUbuntu-2204gen2containerd-202305.24.0", True),
    ):
        replay.load(
            [
                exchange(
                    "GET", profile["url"].partition("/upgradeProfiles")[0], {"properties": {"nodeImageVersion": image}}
                ),
                profile,
            ]
        )
        assert replay.pool(node_image="latest", check_mode=True)["changed"] == changed


def test_an_image_upgrade_that_has_not_ended_is_not_done(recorded, replay):
    started, running = recorded("upgrade_node_image")
    idle = exchange(
        "GET", running["url"], {"name": "c000002", "properties": {"nodeImageVersion": "AKSUbuntu-1604-2020.09.01"}}
    )
    profile = exchange(
        "GET",
        running["url"].replace("?", "/upgradeProfiles/default?"),
        {"properties": {"latestNodeImageVersion": "AKSUbuntu-1604-2020.10.28"}},
    )
    replay.load(
        [
            idle,
            profile,
            started,
            exchange("GET", started["response_headers"]["azure-asyncoperation"], {"status": "InProgress"}),
        ]
    )
    for waiting in ([], [running]):
        replay.waiting += waiting
        with pytest.raises(FleetError, match="still busy"):
            replay.pool(node_image="latest", timeout=1)
    assert [(request["method"], request["body"]) for request in replay.sent] == [("POST", None)]


def test_a_pool_whose_operation_someone_aborts_is_not_ok(recorded, replay):
    # The exchanges between are those of the person who aborts.
    stopping, *_, canceled = recorded("abort")
    replay.load([stopping, canceled])
    with pytest.raises(FleetError, match="it is Canceled in Azure"):
        replay.pool(may_disrupt=False)


def test_a_list_is_followed_to_its_empty_page(recorded, replay):
    replay.load(recorded("list_paged"))
    assert list(pools.by_name(Arm(aks_sign_in.of_module(dict.fromkeys(ARGUMENTS) | arm.sign_in(replay.settings))))) == [
        "nodepool1"
    ]


def test_a_missing_cluster(recorded, replay):
    replay.load(recorded("error_cluster_not_found"))
    with pytest.raises(FleetError, match=r"was not found \(ResourceNotFound\)\. Check the subscription"):
        replay.pool()


POOL = f"{AZURE}/subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/c/agentPools/gpu"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("quota", r"for region northeurope \(ErrCode_InsufficientVCPUQuota\)\. Ask Azure for more quota"),
        ("pool_being_deleted", "Wait until it is gone"),
        ("immutable_field", "needs a new pool"),
        ("size_not_supported", "Choose a size"),
        ("operation_in_progress", None),
        ("etag_mismatch", None),
    ],
)
def test_a_reported_error_gives_its_fix_or_is_tried_again(captures, replay, name, message):
    error = next(
        entry
        for entry in json.loads((captures.parent / "azure/errors_reported.json").read_text())["errors"]
        if entry["name"] == name
    )
    second_try = [exchange(method, POOL, {"properties": {}}) for method in ("PUT", "GET")]
    replay.load([exchange("PUT", POOL, error["body"], error["status"] or 409), *([] if message else second_try)])
    with pytest.raises(FleetError, match=message) if message else contextlib.nullcontext():
        replay.pool(vm_size="Standard_NC6s_v3")
    assert len(replay.sent) == (1 if message else 2)


def test_the_token_is_not_sent_to_another_host(replay):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        replay.load(
            [
                {
                    **exchange("PUT", POOL, {}, 201),
                    "response_headers": {"azure-asyncoperation": f"{url_of(elsewhere)}/operation?h=signed"},
                }
            ]
        )
        with pytest.raises(FleetError, match=r"points to 127\.0\.0\.1, which is not the endpoint"):
            replay.pool(vm_size="Standard_NC6s_v3", timeout=1)
