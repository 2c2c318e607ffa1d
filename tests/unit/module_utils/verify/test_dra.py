"""Attribution under DRA. The names of the devices are not NVML's indexes."""

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import dra
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.probes import claims

from tests.support.claims import PLUGIN, claim, device, resource_slice
from tests.support.evidence import AT_REST, evidence, exporter_pod, findings_of, node, pod, with_host

NO_AGENT = {"host": Gap("skipped", "no agent")}
WITH_AND_WITHOUT_AGENT = pytest.mark.parametrize("host", [{}, NO_AGENT], ids=["agent", "token"])
WHOLE = [device("gpu-1", "GPU-0"), device("gpu-0", "GPU-1")]
SLICES = [device("gpu-0-mig-1", "MIG-0", "GPU-0"), device("gpu-0-mig-0", "MIG-1", "GPU-0")]


def claimant(name, kind="containers"):
    using = {"name": "main", "image": "job", "resources": {"claims": [{"name": "gpu"}]}}
    return pod(name, resource=None, resourceClaims=[{"name": "gpu", "resourceClaimName": "claim-0"}], **{kind: [using]})


def plugin(is_ready=True):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
    return {**pod("plugin", containers=[PLUGIN]), "status": status}


def on_dra(held=(["a"], []), devices=None, more_claims=(), more_pods=(), slices=None, sliced=False, **changes):
    """A node on which each list of `held` shares a claim of one device."""
    devices = devices or (SLICES if sliced else WHOLE)
    made = [
        claim(f"claim-{place}", [devices[place]["name"]], [f"uid-{name}" for name in names])
        for place, names in enumerate(held)
        if names
    ]
    state = dra.by_node({"n1": []}, [resource_slice(devices)] if slices is None else slices, [*made, *more_claims])[
        "n1"
    ]
    usual = {
        "running": held,
        "exported": held,
        "live": [*(claimant(name) for names in held for name in names), plugin(), *more_pods],
        "exporter": exporter_pod(KUBERNETES_ENABLE_DRA="true"),
        "node": node(gpus=0),
        "own_plugin": False,
        "dra": state,
    }
    given = evidence([[], []], sliced=sliced, **{**usual, **changes})
    prepared = [{key: entry[key] for key in ("claim", "device", "pod_uids")} for entry in state["claimed"]]
    return with_host(given, kubelet={"claims": prepared}) if given.answer else given


def bad(given):
    return [
        check for check in findings_of(given).checks if check.status not in ("pass", "skipped") and not check.behind
    ]


def rows(given):
    return [(row.pods, row.attribution) for row in findings_of(given).devices]


def status(given, check_id):
    return next(check.status for check in findings_of(given).checks if check.id == check_id)


@WITH_AND_WITHOUT_AGENT
def test_a_whole_gpu_and_a_shared_claim_are_proved(host):
    given = on_dra((["a"], ["b", "c"]), **host)
    assert (bad(given), rows(given)) == ([], [(["ml/a"], "exact"), (["ml/b", "ml/c"], "shared")])
    assert [status(given, name) for name in ("attribution.exporter", "plugin.allocatable")] == ["pass", "pass"]


@pytest.mark.parametrize(("host", "attribution"), [({}, "exact"), (NO_AGENT, "consistent")])
def test_a_slice_is_exact_only_with_the_agent(host, attribution):
    given = on_dra(([], ["a"]), sliced=True, values=AT_REST, **host)
    assert (bad(given), rows(given)) == ([], [([], "idle"), (["ml/a"], attribution)])


def test_without_the_agent_an_unclaimed_device_in_use_is_not_idle():
    given = on_dra(**NO_AGENT)
    assert (bad(given), rows(given)) == ([], [(["ml/a"], "exact"), ([], "unknown")])


@WITH_AND_WITHOUT_AGENT
def test_pods_that_the_exporter_has_swapped_are_found(host):
    (finding,) = bad(on_dra((["a"], ["b"]), exported=(["b"], ["a"]), **host))
    assert (finding.id, finding.status) == ("attribution.exporter", "fail")
    assert "gave GPU 0 to ml/a, but the exporter names ml/b" in finding.message


@WITH_AND_WITHOUT_AGENT
@pytest.mark.parametrize("sliced", [False, True])
def test_an_exporter_without_the_flag_is_the_broken_link(host, sliced):
    (finding,) = bad(on_dra(exported=([], []), exporter=exporter_pod(), sliced=sliced, **host))
    assert (finding.id, "Set KUBERNETES_ENABLE_DRA=true" in finding.remedy) == ("attribution.exporter", True)


def test_a_pod_on_anothers_claim_is_found():
    (finding,) = bad(on_dra((["a"], ["b"]), running=(["a", "b"], [])))
    assert finding.message == "ml/b runs on GPU 0, which the kubelet gave to ml/a"


def test_the_kubelets_record_goes_before_the_schedulers():
    given = with_host(on_dra(), kubelet={"claims": [{"claim": "ml/claim-0", "device": "gpu-0", "pod_uids": ["uid-a"]}]})
    assert "ml/a runs on GPU 0, which the kubelet gave to no pod" in [check.message for check in bad(given)]
    assert bad(with_host(on_dra(), kubelet={"claims": None})) == []


@WITH_AND_WITHOUT_AGENT
def test_an_extended_resource_is_followed_through_its_claim(host):
    plain = pod("a")
    plain["status"]["extendedResourceClaimStatus"] = {
        "resourceClaimName": "claim-0",
        "requestMappings": [{"containerName": "main"}],
    }
    given = on_dra(live=[plain], **host)
    assert (bad(given), rows(given)[0]) == ([], (["ml/a"], "exact"))
    unread = on_dra(live=[plain], dra=Gap("skipped", "may not"), **host)
    assert (bad(unread), status(unread, "attribution.dra")) == ([], "skipped")


@WITH_AND_WITHOUT_AGENT
def test_admin_access_and_claims_of_other_drivers_hold_nothing(host):
    others = [
        claim("watch", ["gpu-0", "gpu-1"], ["uid-monitor"], admin=True),
        claim("channel", ["gpu-0"], ["uid-peer"], driver="compute-domain.nvidia.com"),
    ]
    seen = (["a", "monitor"], ["monitor"])
    pods = [claimant("monitor"), claimant("peer")]
    given = on_dra(more_claims=others, more_pods=pods, running=seen, exported=seen, values=AT_REST, **host)
    for gpu in given.gpus or []:
        gpu["health"]["utilisation"] = 0
    assert (bad(given), rows(given)) == ([], [(["ml/a"], "exact"), ([], "idle")])


@WITH_AND_WITHOUT_AGENT
def test_a_gpu_that_is_offered_twice_fails_with_its_name(host):
    (finding,) = bad(on_dra(node=node(gpus=2), **host))
    assert finding.id == "plugin.exclusive"
    assert finding.message == "DRA offers gpu-1 (GPU-0), gpu-0 (GPU-1), and a device plugin offers 2 nvidia.com/gpu"


@WITH_AND_WITHOUT_AGENT
@pytest.mark.parametrize(
    ("slices", "words"),
    [
        ([], "it has no ResourceSlice"),
        ([resource_slice(WHOLE, count=2)], "some of its ResourceSlices are missing"),
        ([resource_slice(WHOLE), resource_slice(WHOLE[:1], generation=2)], "it leaves out GPU-1"),
        ([resource_slice([*WHOLE, device("gpu-2", "GPU-gone")])], "has no GPU-gone"),
        (
            [resource_slice([WHOLE[0], device("gpu-0", "GPU-1", taint={"key": "x/xid", "effect": "NoSchedule"})])],
            "gpu-0 (GPU-1) has the taint x/xid",
        ),
    ],
)
def test_the_slices_must_be_the_nodes_devices(host, slices, words):
    (finding,) = bad(on_dra(([], []), slices=slices, **host))
    assert (finding.id, finding.status, words in finding.message) == ("plugin.allocatable", "fail", True)


@WITH_AND_WITHOUT_AGENT
@pytest.mark.parametrize("named", [["a"], []], ids=["named", "unnamed"])
@pytest.mark.parametrize(
    ("holder", "why"),
    [
        ({**claimant("a"), "status": {"phase": "Pending"}}, "which has not started"),
        (claimant("a", "initContainers"), "whose running containers have no claim"),
    ],
    ids=["starting", "init"],
)
def test_the_exporter_is_not_blamed_for_a_pod_that_does_not_use_its_claim_now(host, named, holder, why):
    (finding,) = bad(on_dra(live=[holder, plugin()], running=([], []), exported=(named, []), **host))
    assert (finding.id, f"ml/claim-0 (for ml/a, {why})" in finding.message) == ("plugin.claims", True)


def test_a_claim_of_a_group_belongs_to_the_pods_that_name_it():
    shared = claim("claim-0", ["gpu-0"], [])
    shared["status"]["reservedFor"] = [{"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "uid": "group"}]
    state = dra.by_node({"n1": [claimant("a"), pod("other")]}, [resource_slice(WHOLE)], [shared])["n1"]
    assert [entry["pod_uids"] for entry in state["claimed"]] == [["uid-a"]]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_test_pod_takes_more_slices_than_one_claim_may_have(version):
    spec = {"containers": [{"resources": {"limits": {claims.SLICE: 56, "memory": "1Gi"}}}]}
    spec, templates = claims.with_claims(spec, "probe", f"resource.k8s.io/{version}")
    requests = [request for template in templates.values() for request in template["spec"]["devices"]["requests"]]
    assert [(request["exactly"] if version == "v1" else request)["count"] for request in requests] == [32, 24]
    assert [entry["resourceClaimTemplateName"] for entry in spec["resourceClaims"]] == list(templates)
    used = [{"name": entry["name"]} for entry in spec["resourceClaims"]]
    assert spec["containers"][0]["resources"] == {"limits": {"memory": "1Gi"}, "claims": used}


def test_slices_prove_nothing_while_their_plugin_is_not_ready():
    (finding,) = bad(on_dra(([], []), live=[plugin(is_ready=False)]))
    assert (finding.id, "the DRA plugin ml/plugin is not ready" in finding.message) == ("plugin.allocatable", True)


def test_the_claim_of_a_probe_that_is_starting_is_no_waste():
    assert bad(on_dra(more_claims=[claim("gpufleet-probe-1d3fb6-0-gpus-c45kj", ["gpu-0"], ["uid-probe"])])) == []


def test_a_taint_with_no_effect_is_only_a_note():
    noted = device("gpu-0", "GPU-1", taint={"key": "gpu.nvidia.com/unmonitored", "effect": "None"})
    assert bad(on_dra(devices=[WHOLE[0], noted])) == []


@WITH_AND_WITHOUT_AGENT
def test_a_claim_that_no_running_pod_uses_is_listed(host):
    (finding,) = bad(on_dra(more_claims=[claim("forgotten", ["gpu-0"], [])], **host))
    assert (finding.status, finding.message) == ("warn", "no running pod uses these claims: ml/forgotten holds gpu-0")


@WITH_AND_WITHOUT_AGENT
def test_dynamic_mig_is_skipped_with_the_reason(host):
    given = on_dra(devices=[device("gpu-0-mig-1", None, "GPU-0"), device("gpu-0", "GPU-0")], sliced=True, **host)
    assert (bad(given), status(given, "attribution.dra"), rows(given)[0]) == ([], "skipped", ([], "unknown"))


@pytest.mark.parametrize("changes", [{}, {"dra": Gap("unknown", "no answer")}])
def test_saved_evidence_gives_the_same_findings(tmp_path, changes):
    given = on_dra(exported=([], []), **changes)
    (tmp_path / "evidence.json").write_text(saved.dump(Case("prod", [given], [])))
    (loaded,) = saved.load(str(tmp_path / "evidence.json")).nodes
    assert bad(loaded) == bad(given) != []


def test_the_plugin_for_compute_domains_alone_is_no_gpu_plugin():
    assert not dra.is_plugin({**PLUGIN, "name": "compute-domains"})
    assert dra.is_plugin({**PLUGIN, "name": "plugin", "args": ["gpu-kubelet-plugin -v 4"]})


def test_a_slice_of_v1beta1_reads_the_same():
    old = [{"name": entry["name"], "basic": {"attributes": entry["attributes"]}} for entry in WHOLE]
    assert dra.by_node({"n1": []}, [resource_slice(old)], []) == dra.by_node({"n1": []}, [resource_slice(WHOLE)], [])


def test_real_slices_and_a_real_claim(captures):
    def items(name):
        return yaml.safe_load((captures.parent / "hardware/dra" / name).read_text())["items"]

    name = "conformance-test-np1-qcqc8-bpdtl-wv2gs"
    state = dra.by_node({name: []}, items("resourceslices-vgpu-a100.yaml"), items("resourceclaim-allocated.yaml"))[name]
    (offered,), (claimed,) = state["devices"], state["claimed"]
    assert (state["complete"], offered["name"], offered["uuid"][:4]) == (True, "gpu-0", "GPU-")
    assert (claimed["device"], claimed["pod_uids"]) == ("gpu-0", ["d36ca24f-9949-4c33-9d47-c06846f775b1"])
    slices = items("resourceslices-h100x8.yaml")
    names = {item["spec"]["nodeName"] for item in slices}
    assert {len(found["devices"]) for found in dra.by_node(dict.fromkeys(names, ()), slices, []).values()} == {8}
