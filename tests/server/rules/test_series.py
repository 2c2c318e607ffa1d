import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import rules
from prometheus_client.parser import text_string_to_metric_families

from tests.server.rules.exporter import GENERATIONS, GIB, Exporter, on_card, series

TENANTS = {"ml": "training", "web": "serving"}
BIG, SMALL, SPARE = ("1", "3g.40gb"), ("9", "1g.10gb"), ("5", "2g.20gb")
NODE = {"node": "n1", "pool": "a"}
BOARD = {
    "heat": 61,
    "memory_heat": 70,
    "joules": 5000,
    "hertz": 1.41e9,
    "pcie_out": 11,
    "pcie_in": 12,
    "nvlink_out": 13,
    "nvlink_in": 14,
}
BOARD |= {
    "corrected": 3,
    "uncorrected": 2,
    "pending": 1,
    "failed": 0,
    "events": 4,
    "sm": 0.5,
    "occupancy": 0.25,
    "tensor": 0.125,
    "dram": 0.375,
}


def node_of(exporter):
    """GPU 0 is whole, 1 has three instances, 2 is shared by two pods, and 3 is free."""
    shared = {**BOARD, "watts": 200, "engine": 0.55, "free": 50 * GIB}
    return [
        *exporter.up(),
        *exporter.rows(
            {**BOARD, "watts": 300, "util": 0.8, "engine": 0.7, "used": 60 * GIB, "free": 20 * GIB, "xid": 13},
            gpu=0,
            pod="ml/train",
        ),
        *exporter.rows(
            {**BOARD, "watts": 140, "engine": 0.7, "used": 30 * GIB, "free": 10 * GIB},
            gpu=1,
            instance=BIG,
            pod="ml/tune",
        ),
        *exporter.rows(
            {**BOARD, "watts": 139, "engine": 0.35, "used": GIB, "free": 9 * GIB}, gpu=1, instance=SMALL, pod="lab/note"
        ),
        *exporter.rows({**BOARD, "watts": 140, "engine": 0, "used": 0, "free": 20 * GIB}, gpu=1, instance=SPARE),
        *exporter.rows({"util": 0.6, "used": 30 * GIB}, gpu=2),
        *exporter.rows({**shared, "util": 0.65, "used": 20 * GIB}, gpu=2, pod="web/a", vgpu="0"),
        *exporter.rows({**shared, "util": 0.1, "used": 9 * GIB}, gpu=2, pod="web/b", vgpu="1"),
        *exporter.rows({**BOARD, "watts": 50, "util": 0, "engine": 0, "used": 0, "free": 80 * GIB}, gpu=3),
    ]


def instance_of(gpu, instance, **more):
    return on_card(gpu, slice=instance[0], profile=instance[1], **more)


def each(places, *values):
    return list(zip(places, values * len(places) if len(values) == 1 else values, strict=True))


CARDS = [on_card(gpu) for gpu in range(4)]
DEVICES = [on_card(0), instance_of(1, BIG), instance_of(1, SMALL), instance_of(1, SPARE), on_card(2), on_card(3)]
HOLDERS = [
    on_card(0, namespace="ml", pod="train", workload="training"),
    instance_of(1, BIG, namespace="ml", pod="tune", workload="training"),
    instance_of(1, SMALL, namespace="lab", pod="note"),
    on_card(2, namespace="web", pod="a", workload="serving"),
    on_card(2, namespace="web", pod="b", workload="serving"),
]
INLINED = {
    "gpu:info": each(CARDS, 1),
    "gpu:utilisation_ratio": each(CARDS, 0.8, 0.35, 0.6, 0),
    "gpu:power_watts": each(CARDS, 300, 140, 200, 50),
    "gpu:energy_joules_total": each(CARDS, 5000),
    "gpu:temperature_celsius": each(CARDS, 61),
    "gpu:memory_temperature_celsius": each(CARDS, 70),
    "gpu:sm_clock_hertz": each(CARDS, 1_410_000_000),
    "gpu:pcie_transmit_bytes_per_second": each(CARDS, 11),
    "gpu:pcie_receive_bytes_per_second": each(CARDS, 12),
    "gpu:nvlink_transmit_bytes_per_second": each(CARDS, 13),
    "gpu:nvlink_receive_bytes_per_second": each(CARDS, 14),
    "gpu:ecc_corrected_total": each(CARDS, 3),
    "gpu:ecc_uncorrected_total": each(CARDS, 2),
    "gpu:remap_pending": each(CARDS, 1),
    "gpu:remap_failed": each(CARDS, 0),
    "gpu:clock_events": each(CARDS, 4),
    "gpu:xid": each(CARDS, 13, 0, 0, 0),
    "gpu:healthy": [],
    "gpu:impossible_samples": [],
    "device:size_gpus": each(DEVICES, 1, 3 / 7, 1 / 7, 2 / 7, 1, 1),
    "device:utilisation_ratio": each(DEVICES, 0.8, 0.7, 0.35, 0, 0.6, 0),
    "device:memory_used_bytes": each(DEVICES, 60 * GIB, 30 * GIB, GIB, 0, 30 * GIB, 0),
    "device:memory_total_bytes": each(DEVICES, 80 * GIB, 40 * GIB, 10 * GIB, 20 * GIB, 80 * GIB, 80 * GIB),
    "device:sm_activity_ratio": each(DEVICES, 0.5),
    "device:sm_occupancy_ratio": each(DEVICES, 0.25),
    "device:tensor_activity_ratio": each(DEVICES, 0.125),
    "device:memory_bandwidth_ratio": each(DEVICES, 0.375),
    "pod:allocated_gpus": each(HOLDERS, 1, 3 / 7, 1 / 7, 0.5, 0.5),
    "pod:busy_gpus": each(HOLDERS, 0.8, 0.3, 0.05, 0.3, 0.3),
    "pod:utilisation_ratio": each(HOLDERS, 0.8, 0.7, 0.35, 0.65, 0.1),
    "pod:memory_used_bytes": each(HOLDERS, 60 * GIB, 30 * GIB, GIB, 20 * GIB, 9 * GIB),
    "pod:power_watts": each(HOLDERS, 300, 60, 20, 100, 100),
    "node:visible_gpus": [(NODE, 4)],
}
WORKLOADS = [
    {**NODE, "namespace": "ml", "workload": "training"},
    {**NODE, "namespace": "lab"},
    {**NODE, "namespace": "web", "workload": "serving"},
]
RECORDED_ONLY = {
    "sum:gpu:power_watts": [(NODE, 690)],
    "sum:pod:allocated_gpus": each(WORKLOADS, 1 + 3 / 7, 1 / 7, 1),
    "sum:pod:busy_gpus": each(WORKLOADS, 1.1, 0.05, 0.6),
    "sum:pod:power_watts": each(WORKLOADS, 360, 20, 200),
    "sum:info": [({}, 1)],
    "slot:last_seen_timestamp_seconds": [({**NODE, "gpu": str(gpu)}, 120) for gpu in range(4)],
    "node:physical_gpus": [(NODE, 4)],
    "pod:unmeasured_gpus": [],
    "gpu:recent_xid": [(on_card(0), 13)],
    "gpu:new_xid": [(on_card(0), 13)],
    "rules:info": [({"format": "1"}, 1)],
}
MONITOR = {"job": "monitor", "instance": "10.0.0.1:9400", "namespace": "system", "pod": "exporter-x"}
FLEET_NODE = series("up", {"job": "gpufleet-node", **NODE}, 0)
SCRAPES = {
    "plain": lambda generation: node_of(Exporter(generation)),
    "exported_pod": lambda generation: node_of(Exporter(generation, **MONITOR)),
    "no node or pool on the target": lambda generation: [*node_of(Exporter(generation, node="", pool="")), FLEET_NODE],
    "twice": lambda generation: (
        node_of(Exporter(generation))
        + node_of(Exporter(generation, **MONITOR, node="", pool="", hostname="exporter-x"))
    ),
    "twice, with no pool": lambda generation: [
        *node_of(Exporter(generation, pool="")),
        *node_of(Exporter(generation, **MONITOR, node="", pool="")),
        FLEET_NODE,
    ],
    "beside a replaced exporter pod": lambda generation: (
        node_of(Exporter(generation, **MONITOR)) + node_of(Exporter(generation, **{**MONITOR, "pod": "old"}))
    ),
    "beside the other generation": lambda generation: (
        node_of(Exporter(generation)) + node_of(Exporter("4.9" if generation == "4.8" else "4.8", **MONITOR))
    ),
}


def both(tool, name, samples, workloads=None, minute=2):
    tool.expect(f"gpufleet:{name}", samples, minute)
    tool.expect(rules.inline(f"gpufleet:{name}", "", workloads or {}), samples, minute)


@pytest.mark.parametrize("generation", GENERATIONS)
@pytest.mark.parametrize("scrape", SCRAPES)
def test_every_series_for_whole_mig_and_shared_gpus(tool, generation, scrape):
    for name, samples in INLINED.items():
        both(tool, name, samples, TENANTS)
    for name, samples in RECORDED_ONLY.items():
        tool.expect(f"gpufleet:{name}", samples)
    tool.run(SCRAPES[scrape](generation), TENANTS)


def test_every_recorded_series_is_tested_and_described():
    recorded = {rule["record"] for group in rules.groups({}, 10) for rule in group["rules"] if "record" in rule}
    # tests/server/usage has the sums.
    sums = {name for name in recorded if name.startswith("gpufleet:usage:")}
    assert recorded - sums == {f"gpufleet:{name}" for name in INLINED | RECORDED_ONLY}
    assert recorded == set(
        re.findall(r"`(gpufleet:[\w:]+\w)`", (Path(__file__).parents[3] / "docs/series.md").read_text())
    )


def test_matchers_keep_another_cluster_out(tool):
    other = Exporter(cluster="test", pool="b")
    inputs = [
        *node_of(Exporter(cluster="prod")),
        *other.up(),
        *other.rows(dict.fromkeys([*BOARD, "util", "watts", "used", "xid"], 99), gpu=0, pod="ml/other"),
    ]
    inputs.append(
        series("kube_pod_labels", {"cluster": "test", "namespace": "ml", "pod": "train", "label_workload": "other"}, 1)
    )
    for name, samples in INLINED.items():
        tool.expect(rules.inline(f"gpufleet:{name}", 'cluster="prod"', TENANTS), samples)
    tool.run(inputs)


def test_the_workload_is_the_pods_label_and_then_its_tenants(tool):
    exporter, odd = Exporter(), 'a "$1" \\ é'
    tenants = {"ml": "training", "x.y": odd}
    inputs = [
        series("kube_pod_labels", {"namespace": "ml", "pod": pod, "label_workload": "kube", "uid": uid}, 1)
        for pod in "ab"
        for uid in "12"
    ]
    inputs += exporter.rows({"heat": 40}, gpu=0, pod="ml/a", workload="own") + Exporter(**MONITOR).rows(
        {"heat": 40}, gpu=0, pod="ml/a"
    )
    for gpu, pod in enumerate(["ml/b", "ml/c", "x.y/d", "xzy/e"], 1):
        inputs += exporter.rows({"heat": 40}, gpu=gpu, pod=pod)
    holders = [("ml", "a", "own"), ("ml", "b", "kube"), ("ml", "c", "training"), ("x.y", "d", odd), ("xzy", "e", "")]
    both(
        tool,
        "pod:allocated_gpus",
        [(on_card(gpu, namespace=space, pod=pod, workload=kind), 1) for gpu, (space, pod, kind) in enumerate(holders)],
        tenants,
    )
    both(tool, "pod:busy_gpus", [], tenants)
    tool.expect("sum(gpufleet:pod:unmeasured_gpus)", [({}, 5)])
    both(tool, "device:utilisation_ratio", [], tenants)
    tool.run(inputs, tenants)


def test_a_pod_that_lingers_beside_its_successor_doubles_nothing(tool):
    exporter = Exporter()
    inputs = exporter.rows({"util": [0.5], "watts": [100]}, pod="ml/old") + exporter.rows(
        {"util": [None] + [0.5] * 7, "watts": [None] + [100] * 7}, pod="ml/new"
    )
    for minute in range(8):
        tool.expect("sum(gpufleet:pod:allocated_gpus)", [({}, 1)], minute)
        tool.expect("sum(gpufleet:pod:power_watts)", [({}, 100)], minute)
    both(tool, "pod:busy_gpus", [(on_card(namespace="ml", pod="new"), 0.5)], minute=7)
    tool.run(inputs)


def test_recorded_series_left_by_a_restart_break_no_rule(tool):
    holder = {"namespace": "ml", "pod": "a"}
    left = [
        series("gpufleet:gpu:info", on_card(pool="old"), [1]),
        series("gpufleet:pod:allocated_gpus", on_card(pool="old", **holder), [1]),
    ]
    tool.expect("gpufleet:pod:utilisation_ratio", [(on_card(**holder), 0.5)])
    tool.expect("gpufleet:node:physical_gpus", [(NODE, 1)], 7)
    tool.run(left + Exporter().rows({"util": [0.5] * 8}, pod="ml/a"))


@pytest.mark.parametrize("generation", GENERATIONS)
def test_impossible_samples_are_dropped_and_counted(tool, generation):
    exporter = Exporter(generation)
    inputs = exporter.rows({"heat": 4000, "watts": -1, "util": 2.5, "engine": 0.25, "used": GIB}, gpu=0)
    inputs += exporter.rows({"util": 0.9, "used": GIB}, gpu=1) + exporter.rows({"util": 1.3}, gpu=1, pod="ml/a")
    both(tool, "gpu:temperature_celsius", [])
    both(tool, "gpu:power_watts", [])
    both(tool, "device:utilisation_ratio", [(on_card(0), 0.25), (on_card(1), 0.9)])
    both(tool, "pod:utilisation_ratio", [(on_card(1, namespace="ml", pod="a"), 0.9)])
    both(tool, "gpu:impossible_samples", [(on_card(0), 3)])
    tool.run(inputs + exporter.up())


def test_blank_codes_are_no_values(tool):
    blanks = {
        "GPU_TEMP": 2147483634,
        "POWER_USAGE": 140737488355328,
        "TOTAL_ENERGY_CONSUMPTION": 140737488355330,
        "ECC_DBE_VOL_TOTAL": 9223372036854775794,
    }
    for name in (
        "temperature_celsius",
        "power_watts",
        "energy_joules_total",
        "ecc_uncorrected_total",
        "impossible_samples",
    ):
        both(tool, f"gpu:{name}", [])
    both(tool, "gpu:info", [(on_card(), 1)])
    tool.run([series(f"DCGM_FI_DEV_{name}", Exporter().labels(), value) for name, value in blanks.items()])


def test_the_ratio_is_percent_on_dcgm_4_6(tool):
    old, new = Exporter("4.8"), Exporter("4.9", "n2")
    both(tool, "device:utilisation_ratio", [(on_card(), 0.01), (on_card(host="n2"), 1)])
    tool.run(
        [
            series("DCGM_FI_DEV_GPU_UTIL_RATIO", old.labels(), 1),
            *old.rows({"used": GIB}),
            *new.rows({"util": 1, "used": GIB}),
        ]
    )


def test_the_names_of_exporter_1(tool):
    labels = {
        "uuid": "GPU-1",
        "gpu": "0",
        "kubernetes_node": "n1",
        "Hostname": "exporter-x",
        "pod_namespace": "ml",
        "pod_name": "a",
    }
    both(tool, "pod:busy_gpus", [({"uuid": "GPU-1", "gpu": "0", "node": "n1", "namespace": "ml", "pod": "a"}, 0.4)])
    tool.run([series("dcgm_gpu_utilization", labels, 40)])


def test_an_a30_has_four_parts_and_a_partitioned_card_is_no_device(tool):
    exporter, half = Exporter(modelName="NVIDIA A30"), ("1", "2g.12gb")
    both(tool, "device:size_gpus", [(instance_of(0, half, model="NVIDIA A30"), 0.5)])
    both(tool, "gpu:utilisation_ratio", [(on_card(model="NVIDIA A30"), 0.4)])
    tool.run(exporter.rows({"engine": 0.4}) + exporter.rows({"engine": 0.8}, instance=half))


@pytest.mark.parametrize(
    "sign", [("up", {"job": "gpufleet-node"}), ("up", {"job": "gpu-exporter-aks"}), ("kube_node_info", {})], ids=str
)
def test_physical_gpus_outlast_an_outage_and_end_with_the_node(tool, sign):
    exporter = Exporter()
    inputs = [series(sign[0], {**sign[1], "node": "n1"}, [0] * 8 + [None])]
    inputs += exporter.rows({"heat": [40, None]}, gpu=0) + exporter.rows({"heat": [40, None]}, gpu=1)
    tool.expect("gpufleet:node:visible_gpus", [], 210)
    tool.expect("gpufleet:node:physical_gpus", [(NODE, 2)], 210)
    tool.expect("gpufleet:node:physical_gpus", [], 240)
    tool.run(inputs, step=30)


def test_a_replaced_card_counts_once_and_a_lost_one_for_a_week(tool):
    exporter, steps, day = Exporter(), 7 * 32 + 8, 1440
    inputs = (
        exporter.up([1] * steps)
        + exporter.rows({"heat": [40, None]}, gpu=0)
        + exporter.rows({"heat": [40, None]}, gpu=1)
    )
    inputs += exporter.rows({"heat": [None, None] + [40] * steps}, gpu=0, UUID="GPU-new")
    for minute, count in ((90, 2), (7 * day - 45, 2), (7 * day + 45, 1)):
        tool.expect("gpufleet:node:physical_gpus", [(NODE, count)], minute)
    tool.run(inputs, step=45, only=("gpufleet:gpu:info", "gpufleet:slot", "gpufleet:node"))


@pytest.mark.parametrize(
    ("page", "cards", "size", "allocated"),
    [
        ("a100-mig-3-instances", 1, 4 / 7, 0),
        ("a100-gpu-and-mig-docs-excerpt", 1, 1 / 7, 0),
        ("h100-8gpu-one-pod-excerpt", 8, 8, 1),
        ("l4-idle-driver580", 1, 1, 0),
    ],
)
def test_real_pages(tool, captures, page, cards, size, allocated):
    families = text_string_to_metric_families((captures / f"dcgm-metrics/{page}.prom").read_text())
    for name, total in (
        ("node:physical_gpus", cards),
        ("device:size_gpus", size),
        ("pod:allocated_gpus", allocated),
        ("gpu:impossible_samples", 0),
    ):
        tool.expect(f"sum(gpufleet:{name}) or vector(0)", [({}, total)])
    tool.run(
        [
            series(sample.name.removesuffix("_total"), sample.labels, sample.value)
            for family in families
            for sample in family.samples
        ]
    )


def test_the_sums_follow_from_the_exporters_series(tool):
    """A pod works for 5 of a quarter's 15 minutes, and then its GPU works on with no pod."""
    exporter, busy = Exporter(), {"watts": 300, "util": 0.8, "used": 60 * GIB}
    named = exporter.rows({key: [value] * 6 + [None] * 11 for key, value in busy.items()}, pod="ml/train")
    unnamed = exporter.rows({key: [None] * 6 + [value] * 11 for key, value in busy.items()})
    pod = {"node": "n1", "namespace": "ml", "pod": "train", "model": "NVIDIA A100"}
    for name, value in {"allocated_gpus": 1 / 3, "busy_gpus": 0.8 / 3, "power_watts": 100}.items():
        tool.expect(f"gpufleet:usage:pod_{name}", [(pod, value)], 16)
    tool.expect("gpufleet:usage:node_physical_gpus", [(NODE, 1)], 16)
    tool.expect("gpufleet:usage:unattributed_watts", [({"node": "n1", "uuid": "GPU-n1-0"}, 300)], 16)
    tool.expect("gpufleet:usage:quarter", [], 10)
    tool.expect("gpufleet:usage:quarter", [({"format": "1"}, 1)], 16)
    tool.run([*exporter.up([1] * 17), *named, *unnamed])
