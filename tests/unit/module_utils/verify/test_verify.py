import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import settling
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import node_checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap, Stored
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.probes import probe
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import excerpt

from tests.support.evidence import (
    AT_REST,
    evidence,
    exporter_pod,
    findings_of,
    judged,
    labels_for,
    node,
    pod,
    store,
    with_host,
)

NO_AGENT = Gap("skipped", "no agent")
NO_PROXY = Gap("skipped", "may not")
SILENT = Gap("unknown", "timed out", timed_out=True)
CLAIM = pod("dra", resource=None, resourceClaims=[{"name": "gpu"}])
OOM = {
    "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2027-01-09T20:00:00Z"}},
    "state": {"running": {}},
}
LOST = {"error": "the GPU has fallen off the bus. Reboot the node", "health": None, "processes": None}
DRIFT = {
    "error": None,
    "record_differs": False,
    "has_layout": True,
    "gpus": [{"index": 0, "before": {"1g.12gb": 2}, "after": {"1g.12gb": 7}}],
}
TWICE = Stored(
    scrape.by_device(
        labels for job in ("ours", "theirs") for labels in labels_for([["a"], []], job=job, instance="10.0.0.1:9400")
    )
)
DEFERRED = {"gpufleet/marks": '{"format":1,"pool":"p","labels":{},"taints":{},"deferred_labels":["team"]}'}


def monitored(*holders, namespace="ml"):
    """As the GPU Operator's ServiceMonitor stores them."""
    rows = labels_for([["exporter"]] * len(holders), job="gpu", instance="10.0.0.1:9400")
    moved = ({"exported_namespace": namespace, "exported_pod": name} if name else {} for name in holders)
    return Stored(scrape.by_device(row | more for row, more in zip(rows, moved, strict=True)))


def findings(given):
    return [
        check for check in findings_of(given).checks if check.status not in ("pass", "skipped") and not check.behind
    ]


def attributions(given):
    return [row.attribution for row in findings_of(given).devices]


# The evidence; then the one finding's id, status and device, and words of its message or remedy.
FAULTS = {
    "only the target's pod": (
        evidence(stored=monitored(None, None)),
        "attribution.prometheus fail GPU-0",
        "Prometheus names no pod",
        "exported_pod",
    ),
    "wrong exported_pod": (
        evidence(stored=monitored("b", None)),
        "attribution.prometheus fail GPU-0",
        "Prometheus names ml/b",
    ),
    "wrong exported_namespace": (
        evidence(stored=monitored("a", None, namespace="web")),
        "attribution.prometheus fail GPU-0",
        "Prometheus names web/a",
    ),
    "labels dropped": (
        evidence(stored=store([[], []])),
        "attribution.prometheus fail GPU-0",
        "Prometheus names no pod",
        "metric_relabel_configs",
    ),
    "no mount": (
        evidence(exported=[[], []]),
        "attribution.exporter fail GPU-0",
        "kubelet gave GPU 0 to ml/a, but the exporter names no pod",
    ),
    "moved root": (
        evidence(exported=[[], []], exporter=exporter_pod("/var/lib/kubelet")),
        "attribution.exporter fail GPU-0",
        "is in /data/kubelet/pod-resources",
    ),
    "id type": (
        evidence(exported=[[], []], exporter=exporter_pod(DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE="device-name")),
        "attribution.exporter fail GPU-0",
        "ID_TYPE=uid",
    ),
    "unlisted resource": (
        evidence(exported=[[], []], live=[pod("a", "nvidia.com/gpu.shared")]),
        "attribution.exporter fail GPU-0",
        "Add nvidia.com/gpu.shared",
    ),
    "one sharer": (
        evidence([["a", "b"], []], exported=[["b"], []]),
        "attribution.exporter fail GPU-0",
        "KUBERNETES_VIRTUAL_GPUS",
    ),
    "slice unnamed": (
        evidence([["a"], ["b"]], exported=[["a"], []], sliced=True),
        "attribution.exporter fail MIG-1",
        "instance 8",
        "MIG devices",
    ),
    "finished job": (
        evidence(running=[[], []], live=[]),
        "attribution.exporter fail GPU-0",
        "names ml/a",
        "has finished",
    ),
    "other gpu": (
        evidence([["a"], ["b"]], running=[["a", "b"], []]),
        "attribution.kubelet fail GPU-0",
        "ml/b runs on GPU 0",
        "another device",
    ),
    "no allocation": (
        evidence(running=[["a"], ["thief"]], live=[pod("a"), pod("thief", None)]),
        "attribution.kubelet fail GPU-1",
        "request its GPUs",
    ),
    "host process": (evidence(running=[["a"], [None]]), "attribution.kubelet unknown GPU-1", "process 7 (python)"),
    "specs: unnamed": (evidence(host=NO_AGENT, exported=[[], []]), "attribution.exporter fail None", "ml/a holds 1"),
    "specs: partly named": (
        evidence(host=NO_AGENT, live=[pod("a", containers=pod("a")["spec"]["containers"] * 2)]),
        "attribution.exporter fail None",
        "names it on 1",
    ),
    "specs: finished": (
        evidence(host=NO_AGENT, exported=[["a"], ["gone"]]),
        "attribution.exporter fail GPU-1",
        "has finished",
    ),
    "specs: one sharer": (
        evidence([["a", "b"]], exported=[["b"]], host=NO_AGENT),
        "attribution.exporter fail None",
        "KUBERNETES_VIRTUAL_GPUS",
    ),
    "only prometheus": (
        evidence(host=NO_AGENT, scrape=NO_PROXY, stored=monitored(None, None)),
        "attribution.prometheus fail None",
        "Prometheus names it on 0",
    ),
    "no utilisation": (
        evidence(sliced=True, values={"DCGM_FI_DEV_GPU_UTIL": None}),
        "monitoring.utilisation warn GPU-0",
        "GR_ENGINE_ACTIVE",
    ),
    "frozen": (
        evidence([["a"]], health={"energy_j": 9e4, "temperature_c": 80}, energy_still_for=40),
        "monitoring.frozen fail None",
        "850 s behind",
        "Restart",
    ),
    "perhaps frozen": (evidence([["a"]], health={"energy_j": 9e4}), "monitoring.frozen unknown None", "behind"),
    "frozen in prometheus": (
        evidence(host=NO_AGENT, stored=Stored(store([["a"], []]).devices, frozen=True)),
        "monitoring.frozen fail None",
        "five minutes",
    ),
    "disagrees": (
        evidence(health={"utilisation": 0.0}),
        "monitoring.values fail GPU-1",
        "utilisation of 0.9, and NVML 0",
    ),
    "impossible": (
        evidence(values={"DCGM_FI_DEV_GPU_UTIL": 4294967295}),
        "monitoring.samples warn GPU-0",
        "4294967295",
    ),
    "oom": (evidence(exporter=exporter_pod(status=OOM)), "monitoring.restarts warn None", "restarted 3 times", "1Gi"),
    "no exporter": (
        evidence(scrape=Gap("fail", "none runs", "Install it."), stored=Stored({})),
        "monitoring.exporter fail None",
        "none runs",
    ),
    "device not exported": (evidence(exported=[["a"]]), "monitoring.exporter fail GPU-1", "1 of 2"),
    "no target": (
        evidence(stored=Stored({}, "connection refused")),
        "monitoring.target fail None",
        "connection refused",
    ),
    "two targets": (evidence(stored=TWICE), "monitoring.target fail None", "2 times"),
    "lost": (
        evidence([["a"], ["b"]], exported=[["a"]], gpu={**LOST, "uuid": "GPU-1"}, node=node(gpus=0)),
        "gpu.responds fail GPU-1",
        "off the bus",
        "Reboot",
    ),
    "not enumerated": (evidence(driver={"pci_gpus": 3}), "gpu.count fail None", "of 3"),
    "fatal xid": (
        evidence(driver={"xids": {"00000000:01:00.0": [31, 119]}}, node=node(gpus=1)),
        "gpu.xid fail GPU-1",
        "XID 119",
        "reboot",
    ),
    "xid from the exporter": (
        evidence([["a"]], host=NO_AGENT, values={"DCGM_FI_DEV_XID_ERRORS": 48}),
        "gpu.xid fail GPU-0",
        "XID 48",
    ),
    "ecc": (
        evidence(health={"uncorrected_errors": 2, "remap_pending": 1}, driver={"xids": {"00000000:01:00.0": [48]}}),
        "gpu.ecc fail GPU-1",
        "2 uncorrectable",
    ),
    "remap failed": (evidence(health={"remap_failed": 1}), "gpu.remapping fail GPU-1", "Replace"),
    "remap pending": (evidence(health={"remap_pending": 1}), "gpu.remapping warn GPU-1", "reset"),
    "thermal": (evidence(health={"clock_events": 0x48}), "gpu.thermal fail GPU-1", "thermal", "cooling"),
    "nvlink": (evidence(health={"active_nvlinks": 0}), "gpu.nvlink fail GPU-1", "others have 12"),
    "mismatch": (
        with_host(
            evidence(driver={"loaded": "580.95.05"}, node=node(gpus=0), scrape=Gap("fail", "crashes")),
            nvml={"error": "they differ", "driver_version": None},
        ),
        "driver.mismatch fail None",
        "loaded module is 580.95.05, the library 580.105.08",
    ),
    "no driver": (
        with_host(evidence(driver={"loaded": None}, node=node(gpus=0)), nvml={"error": "not loaded. Look"}),
        "driver.nvml fail None",
        "not loaded",
    ),
    "newer on disk": (evidence(driver={"on_disk": "595.91.07"}), "driver.mismatch warn None", "595.91.07"),
    "no fabric manager": (
        evidence(driver={"fabric_manager": {"running": False, "version": None}}),
        "driver.fabric fail None",
        "error 802",
    ),
    "other fabric manager": (
        evidence(driver={"fabric_manager": {"running": False, "version": "580.95.05"}}),
        "driver.fabric fail None",
        "is 580.95.05",
    ),
    "fabric waits": (evidence(health={"fabric": "in progress"}), "driver.fabric fail None", "GPU 1 is in progress"),
    "old for cuda": (evidence(pool=Pool("p", {}, expected_cuda="14.0")), "driver.cuda fail None", "supports CUDA 13.0"),
    "other driver": (
        evidence(pool=Pool("p", {}, driver={"version": "580.10"})),
        "driver.version fail None",
        "wants 580.10",
    ),
    "container": (evidence(container={"error": "Unknown Error"}), "driver.container fail None", "daemon-reload"),
    "mig drift": (
        with_host(evidence(sliced=True, node=node(gpus=7)), partition=DRIFT),
        "mig.layout fail None",
        "wants 7 x 1g.12gb",
    ),
    "too few": (evidence(pool=Pool("p", {}, expected_gpus=8)), "gpu.count fail None", "expects 8"),
    "other model": (evidence(pool=Pool("p", {}, expected_model="A10")), "gpu.model fail None", "expects A10"),
    "no taint": (
        evidence(pool=Pool("p", {}, taints=[{"key": "gpu", "effect": "NoSchedule"}])),
        "node.taints fail None",
        "gpu:NoSchedule",
    ),
    "a label waits": (
        evidence(pool=Pool("p", {}, labels={"team": "x"}), node=node(annotations=DEFERRED)),
        "node.labels warn None",
        "team waits",
        "upgrade",
    ),
    "no label": (evidence(pool=Pool("p", {}, labels={"team": "x"})), "node.labels fail None", "team=x"),
    "under-advertised": (evidence(node=node(gpus=1)), "plugin.allocatable fail None", "add up to 2"),
    "not ready": (evidence(node=node(ready=False)), "node.ready fail None", "not Ready"),
    "silent": (evidence(node=node(ready="Unknown")), "node.ready unknown None", "not Ready"),
    "unreachable": (
        evidence(host=SILENT, scrape=SILENT, stored=Stored({})),
        "node.reachable unknown None",
        "timed out",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_cause_gives_one_finding(fault):
    given, identity, *words = FAULTS[fault]
    assert [f"{check.id} {check.status} {check.device}" for check in findings(given)] == [identity]
    (finding,) = findings(given)
    assert (finding.node, bool(finding.remedy)) == ("n1", True)
    assert [word for word in words if word not in f"{finding.message} {finding.remedy}"] == []
    assert {(check.status, check.behind) for check in findings_of(given).checks if check.behind} <= {
        ("unknown", finding.id)
    }


HEALTHY = {
    "held and idle": (evidence(), ["exact", "idle"]),
    "shared": (evidence([["a", "b"], []]), ["shared", "idle"]),
    "still pulling its image": (evidence(running=[[], []]), ["exact", "idle"]),
    "the checkpoint keeps a finished pod": (evidence(running=[[], []], exported=[[], []], live=[]), ["idle", "idle"]),
    "slices, whose profile label differs from NVML's": (evidence([["a"], ["b"]], sliced=True), ["exact", "exact"]),
    "no agent": (evidence(host=NO_AGENT, values=AT_REST), ["consistent", "idle"]),
    "only Prometheus": (evidence(host=NO_AGENT, scrape=NO_PROXY), ["consistent", "idle"]),
    "another's plugin shares": (evidence(node=node(gpus=8), own_plugin=False), ["exact", "idle"]),
    "an application's XID": (evidence(driver={"xids": {"00000000:01:00.0": [13, 43]}}), ["exact", "idle"]),
    "a blank value": (evidence(values={"DCGM_FI_DEV_XID_ERRORS": 9223372036854775794}), ["exact", "idle"]),
    "a card with no bridge": (
        evidence(health={"active_nvlinks": 0}, gpu={"name": "NVIDIA A100 80GB PCIe"}),
        ["exact", "idle"],
    ),
    "as described": (
        evidence(
            pool=Pool("p", {}, expected_gpus=2, expected_model="a100", expected_cuda="12.8", driver={"version": "580"})
        ),
        ["exact", "idle"],
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_node_has_no_finding(case):
    given, rows = HEALTHY[case]
    assert (
        [check for check in findings_of(given).checks if check.status not in ("pass", "skipped")],
        attributions(given),
    ) == ([], rows)


@pytest.mark.parametrize(
    ("changes", "label", "uuid"),
    [
        ({"values": {"DCGM_FI_DEV_GPU_UTIL": 30}}, "GPU 1", "GPU-1"),
        ({"values": {**AT_REST, "DCGM_FI_DEV_FB_USED": 2000}}, "GPU 1", "GPU-1"),
        ({"node": node(gpus=8), "own_plugin": False}, "GPU 1", "GPU-1"),
        (
            {"sliced": True, "values": {"DCGM_FI_DEV_GPU_UTIL": None, "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 0.3}},
            "GPU 0 instance 8 (1g.11gb)",
            "GPU-0",
        ),
    ],
    ids=["load", "memory", "time slicing", "MIG"],
)
def test_without_the_agent_a_device_in_use_that_names_no_pod_is_not_idle_and_no_failure(changes, label, uuid):
    given = evidence(host=NO_AGENT, **changes)
    assert (findings(given), attributions(given)) == ([], ["consistent", "unknown"])
    [check] = [check for check in findings_of(given).checks if check.id == "attribution.unnamed"]
    assert (check.status, check.device, check.also) == ("skipped", uuid, [])
    assert check.message.startswith(f"the exporter shows {label} in use, and names no pod there")


def test_the_other_gpus_are_still_reported_beside_a_lost_one():
    assert attributions(FAULTS["lost"][0]) == ["exact", "unknown"]


@pytest.mark.parametrize("host", [{}, {"host": NO_AGENT}])
def test_a_dra_claim_is_skipped_and_never_passed(host):
    given = evidence([[], []], running=[["dra"], []], live=[CLAIM], node=node(gpus=0), own_plugin=False, **host)
    statuses = {check.id: check.status for check in findings_of(given).checks if check.id.startswith("attribution.")}
    assert (findings(given), set(statuses.values()), attributions(given)[0]) == ([], {"skipped"}, "unknown")
    assert "attribution.dra" in statuses


def test_a_break_that_an_earlier_reading_lacked_is_churn_and_one_that_lasts_is_a_failure():
    late = {"allocated": [["a"], ["b"]], "stored": store([["a"], []])}
    suspicions = sorted(findings_of(evidence(**late)).suspicions)
    assert [check.status for check in findings(evidence(**late, lasting=suspicions))] == ["fail"]
    assert (findings(evidence(**late, lasting=[])), attributions(evidence(**late, lasting=[]))) == (
        [],
        ["exact", "unknown"],
    )


def test_churn_does_not_excuse_an_exporter_that_names_no_pod_at_all():
    assert [check.id for check in findings(evidence(exported=[[], []], lasting=[]))] == ["attribution.exporter"]


def test_the_node_whose_driver_differs_from_its_pool_is_named():
    odd = with_host(evidence(node=node("n3"), driver={"loaded": None}), nvml={"driver_version": "570.211.01"})
    checks = judged(evidence(), evidence(node=node("n2")), odd)["checks"]
    assert [(check["id"], check["node"]) for check in checks if check["status"] == "warn"] == [("driver.uniform", "n3")]


def test_a_reading_that_missed_the_exporter_does_not_clear_a_later_fault():
    history = settling.History(evidence(scrape=Gap("fail", "starting")), deadline=0)
    history.note(findings_of(history.latest))
    history.add(evidence([["a"], ["b"]], exported=[["a"], ["gone"]]))
    assert [check.id for check in findings(history.latest)] == ["attribution.exporter"]


@pytest.mark.parametrize(
    ("given", "resource"),
    [
        (evidence(), "nvidia.com/gpu"),
        (evidence([[], []], node=node(gpus=8)), "nvidia.com/gpu"),
        (evidence([["a"], ["b"]]), None),
        (evidence(node=node(gpus=8)), None),
        (evidence(running=[["a"], [None]]), None),
        (evidence(node=node(annotations={"gpufleet/hold": ""})), None),
    ],
)
def test_a_probe_never_lands_on_a_device_that_is_in_use(given, resource):
    assert probe.free_resource(given) == resource


@pytest.mark.parametrize("host", [{}, {"host": NO_AGENT}])
def test_an_exporter_that_names_each_sharer_in_turn_is_not_churn(host):
    shared = {"allocated": [["a", "b"]], "node": node(gpus=2), "own_plugin": False, **host}
    suspicions = sorted(findings_of(evidence(**shared, exported=[["a"]])).suspicions)
    assert [check.id for check in findings(evidence(**shared, exported=[["b"]], lasting=suspicions))] == [
        "attribution.exporter"
    ]


@pytest.mark.parametrize(("sources", "held"), [({}, "exact"), ({"host": NO_AGENT, "scrape": NO_PROXY}, "consistent")])
def test_a_service_monitors_labels_pass(sources, held):
    given = evidence(stored=monitored("a", None), **sources)
    assert (findings(given), attributions(given)) == ([], [held, "idle"])


@pytest.mark.parametrize(("selected", "status"), [({"team": "vision"}, "warn"), ({}, "fail")])
def test_a_label_of_an_aks_pool_may_differ_only_where_a_daemon_set_selects_it(selected, status):
    server = pod("server", nodeSelector=selected)
    server["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "server", "controller": True}]
    pool = Pool("p", {}, labels={"team": "speech"}, aks={"manage": True})
    given = evidence(pool=pool, node=node(labels={"team": "vision"}), live=[excerpt.of_pod(server)])
    assert [check.status for check in node_checks.marks(given) if check.id == "node.labels"] == [status]
