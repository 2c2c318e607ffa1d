"""Nodes that look broken and are not, and the other way round; and advice that the evidence must support."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool

from tests.support.evidence import evidence, exporter_pod, findings_of, node, with_host
from tests.unit.module_utils.verify.test_verify import NO_AGENT, findings

GPU, SMALL, LARGE = "nvidia.com/gpu", "nvidia.com/mig-1g.12gb", "nvidia.com/mig-3g.40gb"
STATION = [["a"], [], [], [], []]
DISPLAY = {"name": "NVIDIA DGX Display", "mig_mode": None}


def offering(allocatable, capacity=None, labels=None):
    item = node(labels=labels)
    for key, counts in (("allocatable", allocatable), ("capacity", capacity or allocatable)):
        item["status"][key] = {name: str(count) for name, count in counts.items()}
    return item


def theirs(allocatable, capacity=None, labels=None, **changes):
    return evidence(node=offering(allocatable, capacity, labels), own_plugin=False, **changes)


def mixed(allocatable, capacity=None):
    """Two small slices and a large one."""
    given = theirs(allocatable, capacity, allocated=[[], [], []], sliced=True)
    given.gpus[0]["mig_devices"][2]["profile"] = "3g.40gb"
    return given


ALLOCATABLE = {
    "a shared GPU is dropped": (theirs({GPU: 4}, {GPU: 8}), "fail"),
    "and NVML is not read": (theirs({GPU: 4}, {GPU: 8}, host=NO_AGENT), "fail"),
    "and the plugin has restarted without it": (theirs({GPU: 4}, labels={f"{GPU}.replicas": "4"}), "warn"),
    "shared as labelled": (theirs({GPU: 8}, labels={f"{GPU}.replicas": "4"}), "pass"),
    "shared under another name": (theirs({f"{GPU}.shared": 8, GPU: 0}, {f"{GPU}.shared": 8, GPU: 2}), "pass"),
    "shared otherwise than described": (theirs({GPU: 8}, pool=Pool("p", {}, replicas=2)), "fail"),
    "one GPU is missing": (theirs({GPU: 1}), "fail"),
    "and only the exporter tells": (theirs({GPU: 1}, host=NO_AGENT), "fail"),
    "one profile is shared and one is not": (mixed({SMALL: 4, LARGE: 1}), "pass"),
    "a profile is dropped, and the sum divides": (mixed({SMALL: 6, LARGE: 0}, {SMALL: 6, LARGE: 3}), "fail"),
    "slices under the strategy single": (mixed({GPU: 3}), "pass"),
    "slices whose profile the exporter spells otherwise": (theirs({SMALL: 2}, sliced=True, host=NO_AGENT), "pass"),
    "names that we do not know": (theirs({f"{GPU}-a100": 4, f"{GPU}-t4": 1}), "warn"),
    "a display card": (theirs({GPU: 4}, allocated=STATION, gpu=DISPLAY), "pass"),
    "perhaps a display card": (theirs({GPU: 4}, allocated=STATION, host=NO_AGENT), "warn"),
}


@pytest.mark.parametrize("case", ALLOCATABLE)
def test_anothers_plugin_is_judged_by_resource_and_capacity(case):
    given, status = ALLOCATABLE[case]
    assert [check.status for check in findings_of(given).checks if check.id == "plugin.allocatable"] == [status]


@pytest.mark.parametrize("expected", [None, 4, 5])
def test_a_display_card_is_neither_demanded_nor_another_model(expected):
    pool = Pool("p", {}, expected_gpus=expected, expected_model="A100")
    given = evidence(
        STATION, gpu=DISPLAY, health={"active_nvlinks": None}, driver={"pci_gpus": 5}, node=node(gpus=4), pool=pool
    )
    assert findings(given) == []


@pytest.mark.parametrize(
    ("name", "links", "statuses"),
    [
        ("NVIDIA A40", 0, []),
        ("NVIDIA RTX A6000", 0, []),
        ("NVIDIA H200 NVL", 0, []),
        ("NVIDIA A40", 3, ["fail"]),
        ("NVIDIA H100 80GB HBM3", 0, ["fail"]),
        ("NVIDIA GB200", 0, ["fail"]),
        ("NVIDIA X900", 0, ["warn"]),
    ],
)
def test_only_a_gpu_that_must_have_nvlinks_fails_for_having_none(name, links, statuses):
    given = evidence([[], [], []], health={"active_nvlinks": links})
    for gpu in given.gpus:
        gpu["name"] = name
    assert [check.status for check in findings(given)] == statuses


@pytest.mark.parametrize(("events", "status"), [(0x8, "warn"), (0x28, "warn"), (0x48, "fail"), (0x88, "fail")])
def test_a_slowdown_fails_only_with_its_cause(events, status):
    assert [check.status for check in findings(evidence(health={"clock_events": events, "temperature_c": 35}))] == [
        status
    ]


def unnamed(**changes):
    return evidence(exported=[[], []], **changes)


def without_a_name():
    given = evidence(running=[["a"], [None]])
    given.gpus[1]["processes"][0]["name"] = None
    return given


SET_UP = {"DCGM_EXPORTER_KUBERNETES": "true"}
RUNNING = {"fabric_manager": {"running": True, "version": "580.105.08"}}
STOPPED = {"fabric_manager": {"running": False, "version": "580.105.08"}}
# The evidence, what its findings must say, and what they must not.
ADVICE = {
    "all is set": (unnamed(exporter=exporter_pod(**SET_UP)), "Read its log", "KUBERNETES=true"),
    "all is set, and the node is not read": (
        unnamed(exporter=exporter_pod(**SET_UP), host=NO_AGENT),
        "--root-dir",
        "KUBERNETES=true",
    ),
    "only the variable lacks": (unnamed(), "KUBERNETES=true", "mount"),
    "only the mount is wrong": (
        unnamed(exporter=exporter_pod("/var/lib/kubelet", **SET_UP)),
        "Mount that",
        "site playbook",
    ),
    "the plugin's ids are not known": (
        unnamed(exporter=exporter_pod(DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE="device-name", **SET_UP), host=NO_AGENT),
        "Read its log",
        "ID_TYPE",
    ),
    "other pods are named": (evidence([["a"], ["b"]], exported=[["a"], []]), "names other pods", "mount"),
    "sharers are asked for": (
        evidence([["a", "b"], []], exported=[["b"], []], exporter=exporter_pod(KUBERNETES_VIRTUAL_GPUS="true")),
        "already",
        "Set KUBERNETES",
    ),
    "the exporter asks for no GPU": (evidence(exported=[["exporter"], []]), "Restart", "Remove that request"),
    "the fabric manager runs": (evidence(driver=RUNNING, health={"fabric": "in progress"}), "manager's log", "Install"),
    "the fabric manager is installed": (evidence(driver=STOPPED), "Start", "Install"),
    "no count is described": (evidence(driver={"pci_gpus": 3}), "lspci", "expect.gpus"),
    "too many are advertised": (evidence(node=node(gpus=3)), "configuration", "unhealthy"),
    "nvidia-smi fails otherwise": (
        evidence(container={"error": "libnvidia-ml.so not found"}),
        "toolkit",
        "daemon-reload",
    ),
    "no layout is labelled": (
        evidence(node=node(labels={"nvidia.com/mig.config.state": "pending"})),
        "says pending",
        "None",
    ),
    "a process has just ended": (without_a_name(), "process 7", "None"),
    "no driver has a version": (
        with_host(evidence(driver={**STOPPED, "loaded": None}), nvml={"error": "not loaded", "driver_version": None}),
        "no fabric manager runs",
        "None",
    ),
}


@pytest.mark.parametrize("case", ADVICE)
def test_advice_follows_from_the_evidence(case):
    given, said, unsaid = ADVICE[case]
    text = " ".join(
        f"{check.message} {check.remedy or ''}" for check in findings_of(given).checks if check.status != "pass"
    )
    assert (said in text, unsaid in text) == (True, False), text
