"""The panels that a large fleet would make slow, against a real Prometheus."""

import json
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import rules

from tests.server.rules.exporter import written
from tests.server.usage.conftest import add_blocks, serving
from tests.support.dashboards import DASHBOARDS, filled, opened

NOW, NODES = 1_780_000_000, 12
# Its pod's use is unknown. The pod of node N otherwise holds N + 1 GPUs, and is busy on a half of one.
UNMEASURED = 5


def of_node(number):
    place = {"node": f"n{number}.lab", "pool": "a"}
    yield "gpufleet:node:physical_gpus", place, 16
    yield "gpufleet:node:visible_gpus", place, 16
    card = {**place, "uuid": f"GPU-{number}", "gpu": "0"}
    yield "gpufleet:gpu:power_watts", card, 100
    yield "gpufleet:device:sm_occupancy_ratio", card, 0.25
    pod = {**card, "namespace": "ml", "pod": f"p{number}", "workload": "other" if number == UNMEASURED else "training"}
    yield "gpufleet:pod:allocated_gpus", pod, number + 1
    yield "gpufleet:pod:power_watts", pod, 75
    yield (
        ("gpufleet:pod:unmeasured_gpus", pod, number + 1)
        if number == UNMEASURED
        else ("gpufleet:pod:busy_gpus", pod, 0.5)
    )


def as_sum(name, labels, value):
    """Each node has one card and one pod."""
    kept = {label: labels[label] for label in labels.keys() - {"uuid", "gpu", "pod"}}
    return name.replace("gpufleet:", "gpufleet:sum:"), kept, value


OF_NODES = [row for number in range(NODES) for row in of_node(number)]
SUMS = [("gpufleet:sum:info", {}, 1), *(row for row in (as_sum(*row) for row in OF_NODES) if row[0] in rules.SUMS)]
# As after an upgrade: the sums begin later than the rest.
WITH_SUMS, WITH_OLDER_HISTORY = "10s", "20s"
SERIES = [
    *OF_NODES,
    ("gpufleet:rules:info", {"format": "1"}, 1),
    ("ALERTS", {"alertname": "GpuHot", "alertstate": "firing", "node": "n9.lab", "pool": "a"}, 1),
    ("step_seconds", {"job": "gpufleet-workloads", "namespace": "ml", "pod": "p0"}, 0.25),
]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panels")
    lines = [
        f"{written(name, labels)} {value} {at}"
        for rows, age in ((SERIES, 20), (SUMS, 12))
        for name, labels, value in rows
        for at in range(NOW - age, NOW + 1, 2)
    ]
    add_blocks(folder, lines)
    with serving(folder) as url:

        def ask(route, **form):
            address = f"{url}/api/v1/{route}?{urlencode({**form, 'time': NOW})}"
            with build_opener(ProxyHandler({})).open(address) as reply:
                return json.load(reply)["data"]

        yield ask


@pytest.fixture(params=[WITH_SUMS, WITH_OLDER_HISTORY], ids=["sums", "older history"])
def shown(ask, request):
    def shown(file, title, label=None, **chosen):
        """The values by a label, or else by the query's legend."""
        (panel,) = [panel for panel in DASHBOARDS[file]["panels"] if panel["title"] == title]
        values = opened(ask, DASHBOARDS[file], __range=request.param, **chosen)
        return {
            row["metric"][label] if label else target["legendFormat"]: round(float(row["value"][1]), 3)
            for target in panel["targets"]
            for row in ask("query", query=filled(target["expr"], DASHBOARDS[file], **values))["result"]
        }

    return shown


@pytest.mark.parametrize(
    ("chosen", "sums", "pod_sums"),
    [
        ({"__range": WITH_SUMS}, "gpufleet:sum", "gpufleet:sum"),
        ({"__range": WITH_SUMS, "namespace": "ml", "node": "n1.lab"}, "gpufleet:sum", "gpufleet:sum"),
        ({"__range": WITH_SUMS, "pod": "(p1|p2)"}, "gpufleet:sum", "gpufleet"),
        ({"__range": WITH_OLDER_HISTORY}, "gpufleet", "gpufleet"),
        ({"__range": WITH_SUMS, "cluster": "one-with-no-rules"}, "gpufleet", "gpufleet"),
    ],
)
def test_the_sums_are_read_where_they_hold_the_whole_answer(ask, chosen, sums, pod_sums):
    values = opened(ask, DASHBOARDS["waste.json"], **chosen)
    assert (values["sums"], values["pod_sums"]) == (sums, pod_sums)


def test_unknown_use_is_neither_idle_nor_busy(shown):
    assert shown("fleet.json", "GPUs by state") == {
        "Busy": 5.5,
        "Allocated, idle": 66.5,
        "Allocated, use unknown": 6,
        "Unallocated": 114,
        "Not reporting": 0,
    }
    assert shown("waste.json", "Idle GPUs by workload", "workload") == {"training": 66.5}
    assert shown("gpus-by-pod.json", "Utilisation") == {"Utilisation": round(5.5 / 72, 3)}
    assert shown("waste.json", "Idle GPUs", pod="p5") == {}
    assert shown("waste.json", "Idle GPUs", pod="p4") == {"Idle GPUs": 4.5}
    assert shown("waste.json", "Power of unallocated GPUs by pool", "pool") == {"a": 300}


def test_the_graphs_by_node_show_a_few_and_those_with_alerts_first(shown):
    assert len(shown("node.json", "Power", "node")) == 10
    assert len(shown("node.json", "Power", "node", nodes="50")) == NODES
    assert shown("node.json", "Power", "node", nodes="1") == {"n9.lab": 100}
    assert shown("node.json", "Power", "node", nodes="1", node="n3.lab") == {"n3.lab": 100}


def test_a_graph_by_workload_keeps_the_largest(shown):
    assert shown("gpus-by-pod.json", "Allocated GPUs by workload", "workload") == {"training": 72, "other": 6}
    assert shown("gpus-by-pod.json", "Allocated GPUs by workload", "workload", top="1") == {"training": 72}


def test_each_graph_by_pod_has_the_pods_that_matter_to_it(shown):
    assert shown("gpus-by-pod.json", "SM occupancy by pod", "pod", top="2") == {"p10": 0.25, "p11": 0.25}
    assert shown("waste.json", "Idle GPUs by pod", "pod", top="2") == {"p10": 10.5, "p11": 11.5}
    assert shown("gpus-by-pod.json", "Your metric: $metric", "pod", top="2", metric="step_seconds") == {"p0": 0.25}
