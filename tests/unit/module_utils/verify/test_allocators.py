"""Attribution beside HAMi, Volcano, KAI, MPS, and an allocator that is not known."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import excerpt

from tests.support.evidence import AT_REST, evidence, findings_of, node, pod, with_host

NO_AGENT = {"host": Gap("skipped", "no agent")}
WITH_AND_WITHOUT_AGENT = pytest.mark.parametrize("host", [{}, NO_AGENT], ids=["agent", "token"])
NOBODY = ([], [])
HAMI_PLUGIN = pod(
    "hami",
    containers=[{"name": "device-plugin", "image": "projecthami/hami:v2.7.0"}],
    volumes=[{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
)
MPS_DAEMON = pod("mps", containers=[{"name": "mps-control-daemon-ctr", "image": "nvidia/k8s-device-plugin:v0.20.0"}])


def marked(item, labels=None, **annotations):
    return {**item, "metadata": {**item["metadata"], "labels": labels or {}, "annotations": annotations}}


def beside(pods, ids, running, exported=NOBODY, **changes):
    """`ids` are by pod, as the kubelet has them. The pods are as the evidence keeps them."""
    live = list(map(excerpt.of_pod, pods))
    given = evidence(NOBODY, running, exported, live, node=node(gpus=20), own_plugin=False, **changes)
    allocations = [{"pod_uid": f"uid-{name}", "ids": [device]} for name, device in ids.items()]
    return with_host(given, kubelet={"allocations": allocations}) if given.answer else given


def bad(given):
    return [
        check for check in findings_of(given).checks if check.status not in ("pass", "skipped") and not check.behind
    ]


def rows(given):
    return [(row.pods, row.attribution) for row in findings_of(given).devices]


def attribution(given):
    return {check.id: check.status for check in findings_of(given).checks if check.id.startswith("attribution.")}


@WITH_AND_WITHOUT_AGENT
@pytest.mark.parametrize(
    ("resource", "key"),
    [("nvidia.com/gpu", "hami.io/vgpu-devices-allocated"), ("volcano.sh/vgpu-number", "volcano.sh/vgpu-ids-new")],
)
def test_the_annotation_names_the_gpu_and_the_kubelets_id_is_only_a_token(host, resource, key):
    job = marked(pod("a", resource), **{key: "GPU-1,NVIDIA,3000,30:;"})
    given = beside([job], {"a": "GPU-0-7"}, ([], ["a"]), values=AT_REST, **host)
    for gpu in given.gpus or []:
        gpu["health"]["utilisation"] = 0
    assert (bad(given), rows(given)) == ([], [([], "idle"), (["ml/a"], "shared")])
    found = attribution(given)
    assert (found["attribution.allocator"], found["attribution.exporter"]) == ("skipped", "skipped")


@pytest.mark.parametrize(("running", "row"), [((["a"], []), (["ml/a"], "shared")), (([], ["a"]), ([], "idle"))])
def test_without_it_the_token_counts_unless_the_pod_runs_elsewhere(running, row):
    given = beside([HAMI_PLUGIN, pod("a")], {"a": "GPU-0-7"}, running)
    assert (bad(given), rows(given)[0]) == ([], row)


def test_a_trespasser_is_still_found_beside_hami():
    given = beside([HAMI_PLUGIN, pod("a"), pod("thief", None)], {"a": "GPU-0-7"}, (["a", "thief"], []))
    assert [check.message for check in bad(given)] == ["ml/thief runs on GPU 0, which the kubelet gave to ml/a"]


@WITH_AND_WITHOUT_AGENT
def test_a_pod_of_kai_is_on_the_gpu_of_its_reservation(host):
    group = {"runai-gpu-group": "g1"}
    reserving = pod("reservation")
    reserving["spec"]["containers"][0]["name"] = "resource-reservation"
    pods = [
        marked(reserving, group, **{"run.ai/reserve_for_gpu_index": "GPU-1"}),
        marked(pod("half", None, schedulerName="kai-scheduler"), group, **{"gpu-fraction": "0.5"}),
    ]
    given = beside(pods, {"reservation": "GPU-1"}, ([], ["half"]), ([], ["reservation"]), **host)
    holders, kind = rows(given)[1]
    assert (bad(given), "ml/half" in holders, kind) == ([], True, "shared")


@pytest.mark.parametrize(("server", "findings"), [("uid-mps", 0), (None, 0), ("uid-thief", 1)])
def test_the_mps_server_is_no_trespasser(server, findings):
    given = beside([MPS_DAEMON, pod("a"), pod("thief", None)], {"a": "GPU-0::1"}, (["a"], []), (["a"], []))
    given.gpus[0]["processes"].append({"pid": 9, "name": "nvidia-cuda-mps", "pod_uid": server})
    assert len(bad(given)) == findings
    assert findings or rows(given)[0] == (["ml/a"], "shared")


@pytest.mark.parametrize("device", ["vcuda-17", "GPU-0-7"])
def test_an_unknown_allocator_gets_one_finding_and_no_pod_is_blamed(device):
    given = beside([pod("a"), pod("b")], {"a": device, "b": device}, (["a"], ["b"]))
    (finding,) = bad(given)
    assert (finding.id, finding.status, "Delete" in finding.remedy) == ("attribution.allocator", "unknown", False)


@pytest.mark.parametrize(("name", "holders"), [("hami-memory", ["ml/job"]), ("mps-server", ["ml/a", "ml/b"])])
def test_the_cases_of_real_clusters(captures, name, holders):
    path = captures.parents[1] / f"cases/{name}.evidence.json"
    if not path.exists():
        pytest.skip("The cases are not beside the captures")
    (given,) = saved.load(str(path)).nodes
    assert ([check for check in bad(given) if check.status != "warn"], rows(given)) == ([], [(holders, "shared")])
