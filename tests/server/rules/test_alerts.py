import re
from pathlib import Path
from typing import get_args

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import rules
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring.alerts import OUT_OF_SERVICE
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.maintenance_record import Phase
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record

from tests.server.rules.exporter import GENERATIONS, GIB, Exporter, on_card, series

ALERTS = {rule["alert"]: rule for group in rules.groups({}, 10) for rule in group["rules"] if "alert" in rule}
SOUND = {
    "heat": 50,
    "memory_heat": 50,
    "engine": 0.5,
    "used": 10 * GIB,
    "free": 70 * GIB,
    "uncorrected": 0,
    "pending": 0,
    "failed": 0,
    "events": 4,
}
# The rows of one card. Under MIG the first instance has the device's fault.
SHAPES = {
    "whole": [{"pod": "ml/a"}],
    "mig": [{"pod": "ml/a", "instance": ("1", "3g.40gb")}, {"pod": "ml/b", "instance": ("2", "3g.40gb")}],
    "shared": [{"pod": "ml/a", "vgpu": "0"}, {"pod": "ml/b", "vgpu": "1"}],
}
OWN_TO_AN_INSTANCE = ("engine", "used", "free")
# What is wrong, the alert, its severity, and the minutes until it fires, to the next step.
FAULTS = [
    ({"xid": 79}, "GpuFatalXid", "critical", 5),
    ({"xid": 109}, "GpuFatalXid", "critical", 5),
    ({"xid": 145}, "GpuXidMayBeFatal", "warning", 5),
    ({"xid": 154}, "GpuFatalXid", "critical", 5),
    ({"uncorrected": 1}, "GpuUncorrectableMemoryErrors", "critical", 5),
    ({"failed": 1}, "GpuRowRemappingFailed", "critical", 5),
    ({"events": 0x48}, "GpuHardwareSlowdown", "critical", 5),
    ({"events": 0x80}, "GpuHardwareSlowdown", "critical", 5),
    ({"pending": 1}, "GpuRowRemappingPending", "warning", 5),
    ({"heat": 88}, "GpuHot", "warning", 10),
    ({"memory_heat": 97}, "GpuHot", "warning", 10),
    ({"events": 0x24}, "GpuThermalThrottling", "warning", 10),
    ({"used": 79 * GIB, "free": GIB}, "GpuMemoryNearlyFull", "warning", 15),
    ({"heat": 4000}, "GpuImpossibleSamples", "warning", 15),
    ({"engine": 0.01}, "GpuAllocatedButIdle", "info", 60),
    ("unattributed", "GpuBusyButUnattributed", "warning", 15),
    ("lost", "GpuMissing", "critical", 15),
    ("silent", "GpuExporterGone", "warning", 30),
]
# test_amd.py tries these.
AMD_FAULTS = [
    ({"gpu_health": 0}, "GpuUnhealthy", "critical"),
    ({"gpu_health": 0, "gpu_ecc_uncorrect_total": 2}, "GpuUncorrectableMemoryErrors", "critical"),
    ({"gpu_junction_temperature": 99}, "GpuHot", "warning"),
    ({"gpu_package_power": 90000}, "GpuImpossibleSamples", "warning"),
    ({"gpu_gfx_activity": 90}, "GpuBusyButUnattributed", "warning"),
]
STEP, START, END = 5, 15, 80


def firing(tool, minute, *alerts):
    """Each is a node, an alert, its severity and how many there are. No other may fire."""
    samples = [
        ({"node": node, "alertname": name, "severity": severity}, count) for node, name, severity, count in alerts
    ]
    tool.expect('count by (node, alertname, severity) (ALERTS{alertstate="firing"})', samples, minute)


def during(fault, otherwise):
    """One bad sample, a good one, and then the lasting fault."""
    return [otherwise, fault, otherwise] + [fault] * ((END - START) // STEP) + [otherwise] * 2


def faulty_node(exporter, shape, fault):
    inputs = exporter.up(during(0 if fault == "silent" else 1, 1))
    for number, place in enumerate(SHAPES[shape]):
        wrong = fault if isinstance(fault, dict) else dict.fromkeys(SOUND)
        if number and shape == "mig" and isinstance(fault, dict):
            wrong = {key: value for key, value in wrong.items() if key not in OWN_TO_AN_INSTANCE}
        inputs += exporter.rows(
            {key: during(wrong.get(key, SOUND.get(key)), SOUND.get(key)) for key in SOUND | wrong}, **place
        )
    if fault == "unattributed":
        inputs += exporter.rows(
            {key: during(value, None) for key, value in SOUND.items()}, instance=SHAPES[shape][0].get("instance")
        )
    return inputs + exporter.rows({"heat": during(None if fault == "silent" else 40, 40)}, gpu=1)


@pytest.mark.parametrize("generation", GENERATIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_alert_waits_fires_alone_and_clears(tool, generation, shape):
    """Each fault has a node of its own."""
    inputs = [
        row
        for number, (fault, *_) in enumerate(FAULTS)
        for row in faulty_node(Exporter(generation, f"n{number}"), shape, fault)
    ]
    for minute in (STEP, 2 * STEP, *sorted({START + wait - early for *_, wait in FAULTS for early in (0, STEP)})):
        due = [
            (f"n{number}", name, severity, 2 if (name, shape) == ("GpuAllocatedButIdle", "shared") else 1)
            for number, (_, name, severity, wait) in enumerate(FAULTS)
            if START + wait <= minute and not ("Xid" in name and minute >= START + 60)
        ]
        firing(tool, minute, *due)
    firing(tool, END)
    tool.run(inputs, step=STEP)


def test_an_xid_clears_though_the_gauge_keeps_it_and_fires_when_it_comes_back(tool):
    exporter = Exporter()
    # In steps of five minutes: a fault that stands, a gap in the scrapes, a reboot, and the same fault.
    codes = [None] + [48] * 15 + [None] * 2 + [48] * 15 + [None] * 2 + [48] * 3
    heat = [40] * 16 + [None] * 2 + [40] * 20
    alert = ("n1", "GpuFatalXid", "critical", 1)
    for minute, alerts in ((10, [alert]), (55, [alert]), (70, []), (100, []), (145, []), (150, []), (180, [alert])):
        firing(tool, minute, *alerts)
    tool.run(exporter.rows({"xid": codes, "heat": heat}), step=5)


def test_a_code_that_stood_before_these_rules_ran_is_not_new(tool):
    """As after an upgrade: the recorded gauge has a history, and what the alerts read has none."""
    earlier = [series("gpufleet:gpu:xid", on_card(gpu), [code] * 10 + [None]) for gpu, code in enumerate((48, 0))]
    now = {"xid": [None] * 15 + [48] * 2, "heat": [None] * 15 + [40] * 2}
    tool.expect("gpufleet:gpu:new_xid", [(on_card(1), 48)], 80)
    tool.run([*earlier, *Exporter().rows(now, gpu=0), *Exporter().rows(now, gpu=1)], step=5)


def test_a_page_outlasts_a_link_error_that_replaces_its_code(tool):
    firing(tool, 30, ("n1", "GpuFatalXid", "critical", 1))
    firing(tool, 85)
    # The rule reads its last evaluation, which Prometheus 3 no longer finds after a step of five minutes.
    tool.run(Exporter().rows({"xid": [0, 119] + [145] * 42, "heat": [40] * 44}), step=2)


def test_an_applications_xid_and_the_power_cap_are_no_faults(tool):
    firing(tool, 15)
    rows = [
        Exporter().rows({"heat": [40] * 4, "xid": [0] + [code] * 3, "events": [0x107] * 4}, gpu=code)
        for code in (13, 31, 43, 45)
    ]
    tool.run([row for card in rows for row in card], step=5)


def test_a_node_that_is_out_of_service_alerts_nobody_until_it_is_back(tool):
    faulty = {"heat": [40] * 8, "uncorrected": [1] * 8}
    inputs = [row for host in ("ours", "by-kube", "draining") for row in Exporter(host=host).rows(faulty)]
    inputs.append(series("up", {"job": "gpufleet-out-of-service", "node": "ours"}, [1] * 4 + [None] * 4))
    for host, phase in (("by-kube", "changing"), ("draining", "cordoned")):
        labels = {"node": host, "annotation_gpufleet_maintenance": write_record({"phase": phase})}
        inputs.append(series("kube_node_annotations", labels, [1] * 8))
    draining, back = ((host, "GpuUncorrectableMemoryErrors", "critical", 1) for host in ("draining", "ours"))
    firing(tool, 15, draining)
    firing(tool, 30, draining, back)
    tool.run(inputs, step=5)


@pytest.mark.parametrize(
    ("record", "is_muted"),
    [
        ({"phase": "cordoned"}, False),
        ({"phase": "cordoned", "reason": '"phase":"failed" "quarantine":{'}, False),
        ({"phase": "cordoned", "quarantine": {"reason": "two\nlines"}}, True),
        *(({"phase": phase}, True) for phase in get_args(Phase) if phase != "cordoned"),
    ],
)
def test_which_records_mute_a_node(record, is_muted):
    assert bool(re.fullmatch(OUT_OF_SERVICE, write_record(record))) == is_muted


def test_a_removed_node_a_reboot_and_a_cordoned_node_alert_nobody(tool):
    removed, rebooted, cordoned = (Exporter(host=host) for host in ("removed", "rebooted", "cordoned"))
    inputs = removed.up([1, 0, None]) + removed.rows({"heat": [40, None]})
    inputs += rebooted.up([1, 0, 0, 0, 1, 1] + [1] * 6) + rebooted.rows({"heat": [40] + [None] * 5 + [40] * 6})
    inputs += (
        cordoned.up([1] * 12)
        + cordoned.rows({"heat": [40, None]})
        + [series("kube_node_spec_unschedulable", {"node": "cordoned"}, [1] * 12)]
    )
    for minute in range(0, 60, 5):
        firing(tool, minute)
    tool.run(inputs, step=5)


def test_a_nodes_only_gpu_is_missed_and_so_is_an_exporter_that_never_ran(tool):
    exporter = Exporter()
    firing(tool, 35, ("n1", "GpuMissing", "critical", 1), ("n2", "GpuExporterGone", "warning", 1))
    tool.run(
        [
            *exporter.up([1] * 8),
            *exporter.rows({"heat": [40, None]}),
            series("up", {"job": "gpufleet-node", "node": "n2"}, [1] * 8),
        ],
        step=5,
    )


def test_a_held_node_is_named_once_by_either_source_and_one_that_passes_its_test_is_not(tool):
    def at_gate(node, values):
        return series("up", {"job": "gpufleet-gate", "node": node, "pool": "training"}, values)

    def plugin(node, waits):
        pod = {"namespace": "gpufleet-system", "pod": f"plugin-{node}"}
        return [
            series("kube_pod_info", {**pod, "node": node}, [1] * 12),
            series("kube_pod_init_container_status_running", {**pod, "container": "await-self-test"}, waits),
        ]

    held, passes = [1] * 9 + [0] * 3, [1] * 3 + [0] * 9
    inputs = [at_gate("bundled", [1] * 9 + [None] * 3), at_gate("passes", [1] * 3 + [None] * 9)]
    inputs += [at_gate("both", [1] * 9 + [None] * 3), *plugin("both", held)]
    inputs += [*plugin("theirs", held), *plugin("passes-too", passes)]
    inputs += [
        series("kube_node_spec_taint", {"node": node, "key": key}, [1] * 9 + [None] * 3)
        for node, key in (("tainted", "gpufleet/unproven"), ("serves", "nvidia.com/gpu"))
    ]
    firing(tool, 4)
    firing(tool, 6, *((node, "GpuNodeHeldBack", "warning", 1) for node in ("bundled", "both", "theirs", "tainted")))
    firing(tool, 10)
    tool.run(inputs)


def test_an_alert_names_its_device(tool):
    annotations = {
        **ALERTS["GpuMemoryNearlyFull"]["annotations"],
        "description": "MIG instance 1 on GPU 0 of n1 has 97.5% of its memory in use.",
    }
    expected = {"exp_labels": on_card(slice="1", profile="3g.40gb", severity="warning"), "exp_annotations": annotations}
    tool.alerts.append({"alertname": "GpuMemoryNearlyFull", "eval_time": "15m", "exp_alerts": [expected]})
    tool.run(Exporter().rows({"used": [39 * GIB] * 4, "free": [GIB] * 4}, instance=("1", "3g.40gb")), step=5)


def expect_alert(tool, name, minute, labels, description, pods):
    annotations = {**ALERTS[name]["annotations"], "description": description, "pods": pods}
    expected = {"exp_labels": {**labels, **ALERTS[name]["labels"]}, "exp_annotations": annotations}
    tool.alerts.append({"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [expected]})


REPAIR = "To repair and test the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes=n1"
RECENT = "On this GPU in the last 5 minutes: "
FATAL = f"GPU 0 of n1 has reported XID 119. {REPAIR}"


@pytest.mark.parametrize(
    ("places", "pods"),
    [
        (SHAPES["whole"], "ml/a"),
        (SHAPES["mig"], "ml/a, ml/b"),
        (SHAPES["shared"], "ml/a, ml/b"),
        ([{}], "no known pod"),
        (
            [{"pod": f"ml/{name}", "vgpu": name} for name in "abcdefghijk"],
            "ml/a, ml/b, ml/c, ml/d, ml/e, ml/f, ml/g, ml/h and more",
        ),
    ],
)
def test_a_hardware_alert_names_the_pods_of_its_gpu_and_the_command(tool, places, pods):
    sound = {"heat": [40] * 4, "used": [GIB] * 4}
    inputs = [row for place in places for row in Exporter().rows({**sound, "xid": [0, 119, 119, 119]}, **place)]
    expect_alert(tool, "GpuFatalXid", 3, on_card(), FATAL, RECENT + pods)
    tool.run(inputs + Exporter().rows(sound, gpu=1, pod="ml/bystander"))


def test_an_alert_names_the_job_that_its_fault_ended_and_goes_on_firing_without_it(tool):
    held = Exporter().rows({"heat": [40, 40, None], "used": [GIB, GIB, None]}, pod="ml/a")
    idle = Exporter().rows({key: [None] * 2 + [value] * 10 for key, value in (("heat", 40), ("used", 0), ("xid", 119))})
    for minute in range(4, 11):
        firing(tool, minute, ("n1", "GpuFatalXid", "critical", 1))
    expect_alert(tool, "GpuFatalXid", 4, on_card(), FATAL, RECENT + "ml/a")
    expect_alert(tool, "GpuFatalXid", 10, on_card(), FATAL, RECENT + "no known pod")
    tool.run(held + idle)


def test_a_missing_gpu_has_the_pods_that_it_had(tool):
    exporter = Exporter()
    inputs = exporter.up([1] * 8) + exporter.rows({"heat": [40, 40, None], "used": [GIB, GIB, None]}, pod="ml/a")
    inputs += exporter.rows({"heat": [40] * 8, "used": [GIB] * 8}, gpu=1, pod="ml/bystander")
    description = f"The exporter of n1 is up, but 1 of the node's GPUs no longer report metrics. {REPAIR}"
    pods = "On the missing GPUs in the last hour: ml/a"
    expect_alert(tool, "GpuMissing", 30, {"node": "n1", "pool": "a"}, description, pods)
    tool.run(inputs, step=5)


def test_every_page_has_pods_and_a_command():
    for rule in ALERTS.values():
        if rule["labels"]["severity"] == "critical":
            assert "pods" in rule["annotations"]
            assert rule["annotations"]["description"].endswith("-e gpufleet_only_nodes={{ $labels.node }}")


def test_a_slow_scrape_cannot_fire_an_alert_with_one_sample():
    assert min(int(rule["for"].removesuffix("s")) for rule in rules.groups({}, 120)[1]["rules"]) == 240


def test_every_alert_is_tested_and_has_its_runbook_entry():
    assert set(ALERTS) == {name for _, name, *_ in FAULTS + AMD_FAULTS} | {"GpuNodeHeldBack"}
    entries = re.findall(
        r"^### (\w+)\n\n\*\*(\w+)\*\*, after (\d+) min",
        (Path(__file__).parents[3] / "docs/alerts.md").read_text(),
        re.M,
    )
    assert entries == [
        (name, rule["labels"]["severity"], str(int(rule["for"].removesuffix("s")) // 60))
        for name, rule in ALERTS.items()
    ]
    for name, rule in ALERTS.items():
        assert (
            rule["annotations"]["runbook_url"]
            == f"https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#{name.lower()}"
        )
