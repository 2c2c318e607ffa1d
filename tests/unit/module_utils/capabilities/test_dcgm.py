"""`dcgmi diag`. The made-up output has the forms that dcgmi's source prints."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import dcgm_output
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap

from tests.support.vendor_tests import Pods, machine, statuses

PASS, UNKNOWN = ("pass", None), ("unknown", None)
CATEGORIES = {"software": "Deployment", "memory": "Hardware", "pcie": "Integration"}


@pytest.fixture
def pods(monkeypatch):
    return Pods(monkeypatch)


def error(code, category=0, severity=0):
    return {"warning": f"Error {code}.", "error_id": code, "error_category": category, "error_severity": severity}


def result(outcome):
    """From a status, or the id or the whole of an error that fails the test."""
    if isinstance(outcome, str):
        return {"status": outcome}
    if isinstance(outcome, int):
        return {"status": "Fail", "warnings": [error(outcome)]}
    return outcome


def dcgm4(serials=("S0", "S1"), node_errors=(), **outcomes):
    """`outcomes` has a list for each test, by GPU. `node_errors` are of the test pcie, and of no GPU."""
    categories = []
    for name, category in CATEGORIES.items():
        results = [result(outcome) for outcome in outcomes.get(name, ["Pass"] * len(serials))]
        warnings = [warning for entry in results for warning in entry.get("warnings", [])]
        warnings += [error(code) for code in node_errors if name == "pcie"]
        status = "Fail" if node_errors and warnings else min(entry["status"] for entry in results)
        test = {
            "name": name,
            "results": [{"entity_group": "GPU", "entity_id": gpu, **entry} for gpu, entry in enumerate(results)],
            "test_summary": {"status": status, "warnings": warnings},
        }
        categories.append({"category": category, "tests": [test]})
    entities = [{"entity_id": gpu, "serial_num": serial} for gpu, serial in enumerate(serials)]
    groups = [{"entity_group": "GPU", "entities": entities}]
    return json.dumps({"DCGM Diagnostic": {"test_categories": categories}, "entity_groups": groups}, indent=1)


def dcgm3(software="Pass", memory=("Pass", "Pass")):
    results = [outcome and {"gpu_id": str(gpu), **result(outcome)} for gpu, outcome in enumerate(memory)]
    categories = [
        {"category": "Deployment", "tests": [{"name": "Page Retirement/Row Remap", "results": [result(software)]}]},
        {"category": "Hardware", "tests": [{"name": "GPU Memory", "results": results}]},
    ]
    serials = {"0": "S0", "1": "S1"}
    return json.dumps({"DCGM GPU Diagnostic": {"test_categories": categories}, "GPU Device Serials": serials})


def remapping(text):
    return {"status": "Fail", "gpu_id": 0, "warnings": [None, {"warnings": text, "error_id": 80}]}


SLOW_LINK = (226, dcgm4(pcie=["Pass", 45]))
HEALTHY = (0, dcgm4())
NEW_FAULT = (205, dcgm4(memory=["Pass", {"status": "Fail", "warnings": [error(200, category=10, severity=2)]}]))
RUNS = {
    "healthy": ([HEALTHY], [PASS]),
    "healthy under DCGM 3": ([(0, dcgm3())], [PASS]),
    "among log lines": ([(0, f'Started host engine\n{{"level": 1}}\n{{" {dcgm4()}\nStopped }}\n')], [PASS]),
    "bad memory": ([(205, dcgm4(memory=["Pass", 58]))], [("fail", "GPU-1")]),
    "bad memory under DCGM 3": ([(205, dcgm3(memory=[None, 58]))], [("fail", "GPU-1")]),
    "all marked for one": ([(205, dcgm4(memory=["Fail", 58]))], [("fail", "GPU-1")]),
    "needs a reset": ([(226, dcgm4(software=[85, "Pass"]))], [("fail", "GPU-0")]),
    "a switch": ([(205, dcgm4(node_errors=[15]))], [("fail", None)]),
    "DCGM 3 blames GPU 0": ([(226, dcgm3(software=remapping("GPU 1 failed to remap")))], [("fail", "GPU-1")]),
    "DCGM 3 names no GPU": ([(226, dcgm3(software=remapping("Failed to remap")))], [("fail", None)]),
    "persistence is off": ([(226, dcgm4(software=["Fail", 29]))], [("warn", "GPU-1"), PASS]),
    "a setting hides no fault": (
        [(205, dcgm4(software=[29, "Pass"], memory=[58, "Pass"]))],
        [("warn", "GPU-0"), ("fail", "GPU-0")],
    ),
    "wired at x8": ([(226, dcgm4(pcie=[46, 46]))], [("warn", "GPU-0"), ("warn", "GPU-1"), PASS]),
    "at x8 and untested": (
        [(226, dcgm4(pcie=[46, 46], memory=["Pass", "Skip"]))],
        [("warn", "GPU-0"), ("warn", "GPU-1"), UNKNOWN],
    ),
    "a slow link twice": ([SLOW_LINK, SLOW_LINK], [("fail", "GPU-1")]),
    "a slow link once": ([SLOW_LINK, HEALTHY], [("warn", "GPU-1"), PASS]),
    "hot twice": ([(226, dcgm4(pcie=[42, "Pass"])), (226, dcgm4(memory=[40, "Pass"]))], [("fail", "GPU-0")]),
    "another GPU next": ([SLOW_LINK, (226, dcgm4(pcie=[45, "Pass"]))], [("warn", "GPU-1"), ("warn", "GPU-0"), PASS]),
    "the repeat finds damage": ([SLOW_LINK, (205, dcgm4(memory=[58, "Pass"]))], [("warn", "GPU-1"), ("fail", "GPU-0")]),
    "the repeat does not run": ([SLOW_LINK, "its pod was removed"], [("unknown", "GPU-1")]),
    "the repeat is cut off": ([SLOW_LINK, (137, "{")], [("unknown", "GPU-1")]),
    "the repeat skips the test": ([SLOW_LINK, (0, dcgm4(pcie=["Skip", "Skip"]))], [("unknown", "GPU-1")]),
    "a new hardware error": ([NEW_FAULT, NEW_FAULT], [("fail", "GPU-1")]),
    "a software error": ([(226, dcgm4(memory=[51, "Pass"]))], [("unknown", "GPU-0")]),
    "no reason": ([(226, dcgm4(memory=["Pass", "Fail"]))], [("unknown", "GPU-1")]),
    "only a text": ([(226, dcgm3(memory=["Pass", {"status": "Fail", "warnings": "Bad"}]))], [("unknown", "GPU-1")]),
    "all load skipped": ([(0, dcgm4(memory=["Skip"] * 2, pcie=["Skip"] * 2))], [UNKNOWN]),
    "one GPU skipped": ([(0, dcgm4(memory=["Pass", "Skip"], pcie=["Pass", "Not Run"]))], [UNKNOWN]),
    "one GPU unseen": ([(0, dcgm4(serials=["S0"]))], [UNKNOWN]),
    "an unknown status": ([(0, dcgm4(memory=["Pass", "Fine"]))], [UNKNOWN]),
    "no test": ([(242, '{"DCGM Diagnostic": {}}')], [UNKNOWN]),
    "another shape": ([(0, '{"DCGM Diagnostic": {"test_categories": [1]}}')], [UNKNOWN]),
    "two documents": ([(0, dcgm4() + dcgm4(memory=[58, 58]))], [UNKNOWN]),
    "an error that is not shown": ([(226, dcgm4())], [UNKNOWN]),
    "isolated for a setting": ([(205, dcgm4(software=[29, 29]))], [UNKNOWN]),
    "killed after its output": ([(137, dcgm4())], [UNKNOWN]),
}


@pytest.mark.parametrize(("endings", "expected"), RUNS.values(), ids=RUNS)
def test_only_hardware_fails_and_only_a_tested_gpu_passes(pods, endings, expected):
    assert statuses(pods.accept(machine("dcgm"), *endings)) == expected


@pytest.mark.parametrize(("code", "words"), [(46, "gpu.pcie"), (113, "IOMMU and ACS"), (114, "IOMMU and ACS")])
def test_an_error_that_the_machine_can_cause_has_its_own_remedy(pods, code, words):
    results = pods.accept(machine("dcgm"), (226, dcgm4(memory=["Pass", 58], pcie=["Pass", code])))
    assert [words in check.remedy for check in results.checks] == [False, True]


def test_a_slow_gpu_is_not_blamed_for_its_lowered_power_limit(pods):
    slow = (226, dcgm4(pcie=["Pass", 50]))
    assert statuses(pods.accept(machine("dcgm"), slow, slow)) == [("fail", "GPU-1")]
    assert statuses(pods.accept(machine("dcgm", watts=250), slow, slow)) == [("warn", "GPU-1"), PASS]


@pytest.mark.parametrize(
    ("on_node", "in_dcgm", "device"),
    [
        (["A", "B"], ["B", "A"], "GPU-0"),
        ([None, None], ["<<<NOT_SUPPORTED>>>"] * 2, "GPU-1"),
        (["A", "A"], ["A", "A"], "GPU-1"),
        (["A", "B", "C"], ["A", "C"], "GPU-2"),
        ([None] * 3, ["<<<NOT_SUPPORTED>>>"] * 2, None),
        ([None, "B"], ["B", "<<<NOT_SUPPORTED>>>"], None),
    ],
)
def test_a_finding_names_its_gpu_only_if_that_is_sure(pods, on_node, in_dcgm, device):
    given = machine("dcgm", gpus=len(on_node), serials=on_node)
    assert statuses(pods.accept(given, (205, dcgm4(in_dcgm, memory=["Pass", 58])))) == [("fail", device)]


def test_each_skipped_test_is_listed_with_its_reason(pods):
    capped = {"status": "Skip", "warnings": [error(72)]}
    results = pods.accept(
        machine("dcgm"), (226, dcgm4(memory=["Pass", {"status": "Skip", "info": ["No ECC."]}], software=[capped] * 2))
    )
    assert statuses(results) == [PASS]
    assert results.not_run == [
        ("dcgm software", "DCGM skipped it: Error 72"),
        ("dcgm memory", "DCGM skipped it on GPU 1: No ECC"),
    ]


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (
            (217, json.dumps({"DCGM Diagnostic": {"runtime_error": "Already\nrunning."}})),
            "Already running (exit code 217)",
        ),
        ((127, "sh: 1: nv-hostengine: not found\n"), "nv-hostengine: not found"),
        ((0, ""), "printed nothing"),
        ("it did not end in 1800 s", "1800 s"),
    ],
)
def test_a_diagnostic_that_did_not_run_says_why(pods, ending, words):
    results = pods.accept(machine("dcgm"), ending)
    assert statuses(results) == [UNKNOWN]
    assert words in results.checks[0].message
    assert words in dict(results.not_run)["dcgm"]


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"gpu": {"mig_mode": "enabled"}}, "skipped", "before they are partitioned with MIG"),
        ({"gpu": {"name": "NVIDIA A10-24Q"}}, "skipped", "vGPU"),
        ({"vendor": "amd"}, "skipped", "NVIDIA's GPUs"),
        ({"gpu": {"error": "GPU is lost"}}, "unknown", "NVML"),
        ({"host": Gap("unknown", "No agent")}, "unknown", "NVML"),
    ],
)
def test_no_pod_starts_where_it_cannot_work(pods, changes, status, words):
    results = pods.accept(machine("dcgm", **changes))
    assert statuses(results) == [(status, None)]
    assert words in dict(results.not_run)["dcgm"]


def test_the_engine_is_on_loopback_and_the_level_is_the_pools(pods):
    pods.accept(machine("dcgm", level=3), HEALTHY)
    assert pods.containers[0]["image"] == "dcgm:4"
    assert pods.containers[0]["command"][-1] == "nv-hostengine -b 127.0.0.1 && dcgmi diag --host 127.0.0.1 -r 3 -j"


def test_level_1_needs_no_load_but_one_test(pods):
    no_load = {"memory": ["Skip"] * 2, "pcie": ["Skip"] * 2}
    assert statuses(pods.accept(machine("dcgm", level=1), (0, dcgm4(**no_load)))) == [PASS]
    assert statuses(pods.accept(machine("dcgm", level=1), (0, dcgm4(software=["Skip"] * 2, **no_load)))) == [UNKNOWN]


def assert_unknown_wherever_cut(pods, log):
    given = machine("dcgm", gpus=1, level=1)
    for length in range(len(log.rstrip())):
        assert statuses(pods.accept(given, (0, log[:length]))) == [UNKNOWN], length


def test_output_that_is_cut_off_is_unknown(pods):
    assert_unknown_wherever_cut(pods, dcgm4(serials=["S0"]))


OFF = ("warn", "GPU-0")
LEVEL_3 = ["PCIe", "GPU Memory", "Diagnostic", "Targeted Stress", "Targeted Power", "Memory Bandwidth"]


@pytest.mark.parametrize(
    ("name", "level", "exit_code", "expected", "loads", "skipped"),
    [
        ("dcgm3-level1", 1, 0, [PASS], [], []),
        ("dcgm3-level3", 3, 0, [PASS], LEVEL_3, ["dcgm EUD Test"]),
        ("dcgm4-gb10-level1", 1, 226, [OFF], [], []),
        ("dcgm4-gb10-level2-plugins-allowed", 2, 226, [OFF, PASS], ["memory", "pcie"], []),
        ("dcgm4-gb10-level2-plugins-gated", 2, 226, [OFF, UNKNOWN], [], ["dcgm memory", "dcgm pcie"]),
    ],
)
def test_real_output(pods, captures, name, level, exit_code, expected, loads, skipped):
    log = (captures.parent / "hardware" / "dcgm-diag" / f"{name}.json").read_text()
    results = pods.accept(machine("dcgm", gpus=1, level=level), (exit_code, log))
    assert statuses(results) == expected
    assert [test for test, __ in results.not_run] == skipped
    assert [
        test.name for test in dcgm_output.read(log).tests if test.is_load and test.outcome_on(0) == "passed"
    ] == loads
    assert_unknown_wherever_cut(pods, log)
