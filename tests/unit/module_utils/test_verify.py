from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._fleet.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import judge, report
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap, Stored

from tests.support.evidence import WITNESS, evidence, labels_for, node

NO_AGENT = Gap("skipped", "no agent")


def problems(given):
    return [(check.id, check.status) for check in judge.node(given).checks if check.status not in ("pass", "skipped")]


def attributions(given):
    return [row.attribution for row in judge.node(given).devices]


@pytest.mark.parametrize(
    ("given", "rows", "found"),
    [
        (evidence(), ["exact", "idle"], []),
        (evidence([["a", "b"], []]), ["shared", "idle"], []),
        (evidence(running=[[], []]), ["exact", "idle"], []),
        (evidence(running=[[], []], exported=[[], []], live=[]), ["idle", "idle"], []),
        (evidence(running=[["a"], ["a"]]), ["exact", "wrong"], [("attribution.kubelet", "fail")]),
        (evidence(running=[["a"], [None]]), ["exact", "unknown"], [("attribution.kubelet", "unknown")]),
        (evidence(live=["a", "b"]), ["exact", "idle"], [("attribution.kubelet", "unknown")]),
        (evidence(exported=[[], []]), ["missing", "idle"], [("attribution.exporter", "fail")]),
        (evidence(exported=[[], ["a"]]), ["missing", "wrong"], [("attribution.exporter", "fail")] * 2),
        (evidence([["a", "b"], []], exported=[["b"], []]), ["missing", "idle"], [("attribution.exporter", "fail")]),
        (evidence(stored=[["exporter"], ["exporter"]]), ["wrong", "wrong"], [("attribution.prometheus", "fail")] * 2),
        (evidence(stored=[["a"]]), ["exact", "missing"], [("attribution.prometheus", "fail")]),
        (evidence(host=NO_AGENT), ["consistent", "idle"], []),
        (evidence(host=NO_AGENT, exported=[[], []]), ["unknown", "unknown"], [("attribution.exporter", "fail")]),
        (evidence(host=NO_AGENT, exported=[["a"], ["gone"]]), ["consistent", "wrong"], [("attribution.exporter", "fail")]),
        (evidence(scrape=Gap("fail", "down")), ["unknown", "unknown"], [("monitoring.exporter", "fail"), ("attribution.exporter", "unknown")]),
    ],
)
def test_the_first_link_that_breaks_is_named(given, rows, found):
    assert (attributions(given), problems(given)) == (rows, found)


def test_a_missing_pod_label_names_the_gpu_the_pod_and_the_kubelets_root():
    (check,) = [check for check in judge.node(evidence(exported=[[], []])).checks if check.status == "fail"]
    assert (check.node, check.device, check.message) == ("n1", "GPU-0", "kubelet gave GPU 0 to ml/a, but the exporter names no pod")
    assert "/data/kubelet/pod-resources" in check.remedy


@pytest.mark.parametrize("given", [evidence([[], []]), evidence(exported=[[], []]), evidence(host=NO_AGENT, exported=[[], []])])
def test_a_link_that_was_not_followed_does_not_pass(given):
    assert "pass" not in [check.status for check in judge.node(given).checks if check.id == "attribution.prometheus"]


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"pool": Pool("p", {}, expected_gpus=2, expected_model="a100", driver_version="580")}, []),
        ({"pool": Pool("p", {}, expected_gpus=8)}, ["gpu.count"]),
        ({"pool": Pool("p", {}, expected_model="A10")}, ["gpu.model"]),
        ({"pool": Pool("p", {}, driver_version="580.10")}, ["driver.version"]),
        ({"pool": Pool("p", {}, taints=[{"key": "gpu", "effect": "NoSchedule"}], labels={"team": "x"})}, ["node.taints", "node.labels"]),
        ({"node": node(gpus=1)}, ["plugin.allocatable"]),
        ({"node": node(gpus=8), "own_plugin": False}, []),
        ({"node": node(gpus=0), "own_plugin": False}, ["plugin.allocatable"]),
        ({"node": node(ready=False)}, ["node.ready"]),
        ({"exported": [["a"]]}, ["monitoring.exporter", "attribution.exporter"]),
    ],
)
def test_counts_versions_and_marks_are_compared(changes, found):
    assert problems(evidence(**changes)) == [(name, "fail") for name in found]


def test_a_node_that_is_scraped_twice_fails():
    twice = [labels for job in ("ours", "theirs") for labels in labels_for([["a"], []], job=job, instance="10.0.0.1:9400")]
    assert problems(replace(evidence(), stored=Stored({WITNESS: scrape.by_device(twice)}))) == [("monitoring.target", "fail")]


@pytest.mark.parametrize(
    ("statuses", "worst"),
    [([], "unknown"), (["skipped"], "unknown"), (["pass", "skipped"], "pass"), (["warn", "unknown", "pass"], "unknown"), (["fail", "unknown"], "fail")],
)
def test_the_status_is_the_worst_and_nothing_checked_is_unknown(statuses, worst):
    assert report.worst(statuses) == worst


@pytest.mark.parametrize(
    ("name", "instances"), [("a100-mig-3-instances", 3), ("a100-mig-disabled", 0), ("a100-mig-enabled-no-instances", 0), ("l4-idle-driver580", 0)]
)
def test_real_scrapes_give_their_devices(captures, name, instances):
    devices = scrape.parse((captures / f"dcgm-metrics/{name}.prom").read_text()).devices
    assert devices
    assert sum(instance is not None for _, instance in devices) == instances
