"""The check acceptance.gate, and what it explains."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import gate
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import acceptance
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap

from tests.support.evidence import evidence, findings_of, node, with_host

GATED = Pool("training", {}, acceptance=acceptance.parse({"gate": True}, "acceptance"))
SLOW = {"outcome": "failed", "findings": [{"text": "GPU 1 is 30% slower", "device": "GPU-1"}]}
NO_CUDA = {"outcome": "untested", "findings": [{"text": "libcuda.so.1 is missing", "device": None}]}
PASSED = {"outcome": "passed", "findings": []}


def plugin(waits):
    containers = [{"name": "device-plugin", "image": "nvidia-device-plugin"}]
    state = {"running": {}} if waits else {"terminated": {"exitCode": 0}}
    return {
        "ours": True,
        "metadata": {"name": "p", "namespace": "s", "uid": "p", "labels": {"app.kubernetes.io/name": "device-plugin"}},
        "spec": {"containers": containers, "initContainers": [{"name": "await-self-test", "image": "sh"}]},
        "status": {"initContainerStatuses": [{"name": "await-self-test", "state": state}]},
    }


def gated(opened=None, test=None, **changes):
    given = evidence([[], []], live=[plugin(not opened)], pool=GATED, node=node(gpus=2 if opened else 0), **changes)
    if given.answer:
        given.host["gate"] = {"opened": opened, "test": test}
    return given


def of_gate(given):
    return [check for check in findings_of(given).checks if check.id == "acceptance.gate"]


STATES = {
    "failed": (None, SLOW, "fail", "held back: GPU 1 is 30% slower"),
    "could not run": (None, NO_CUDA, "unknown", "could not run: libcuda.so.1 is missing"),
    "testing": (None, {"outcome": "testing", "findings": []}, "unknown", "while its self-test runs"),
    "not yet": (None, {"outcome": "pending", "findings": []}, "unknown", "has not run its self-test"),
    "no record": (None, None, "unknown", "has not run its self-test"),
    "passed": ("passed", {**PASSED, "speed_judged": True}, "pass", "has passed its self-test"),
    "passed alone": ("passed", PASSED, "pass", "no results to compare its speed with"),
    "accepted": ("accepted", SLOW, "pass", "accept playbook"),
    "waived": ("waived", SLOW, "warn", "GPU 1 is 30% slower"),
    "served": ("served", None, "skipped", "was not tested"),
}


@pytest.mark.parametrize(("opened", "test", "status", "words"), STATES.values(), ids=STATES)
def test_each_state_of_the_gate(opened, test, status, words):
    given = gated(opened, test)
    (check,) = of_gate(given)
    assert (check.status, words in check.message) == (status, True)
    assert (gate.is_held(given), gate.was_waived(given)) == (not opened, opened == "waived")


def test_a_held_node_has_one_finding_which_names_the_device():
    twice = {**SLOW, "findings": [*SLOW["findings"], {"text": "GPU 1 is narrow", "device": "GPU-1"}]}
    bad = [check for check in findings_of(gated(test=twice)).checks if check.status in ("fail", "unknown")]
    assert [(check.id, check.device, check.behind) for check in bad] == [
        ("plugin.allocatable", None, "acceptance.gate"),
        ("acceptance.gate", "GPU-1", None),
    ]


def test_a_node_that_waits_for_its_driver_has_no_second_finding():
    given = with_host(gated(), nvml={"error": "libnvidia-ml.so.1 is not on this node", "gpus": []})
    causes = [
        check.id for check in findings_of(given).checks if check.status in ("fail", "unknown") and not check.behind
    ]
    assert causes == ["driver.nvml"]


def test_a_node_without_python_is_shown_as_held_by_its_pod():
    (check,) = of_gate(gated(host=Gap("skipped", "NVML was not read, since the node has no Python")))
    assert (check.status, "held back" in check.message, "no Python" in check.message) == ("unknown", True, True)


def test_the_taint_is_named_in_any_pool_and_a_pool_with_no_gate_has_no_check():
    (check,) = of_gate(evidence(node=node(taints=[{"key": "gpufleet/unproven", "effect": "NoSchedule"}])))
    assert (check.status, "gpufleet_only_nodes=n1" in check.remedy) == ("unknown", True)
    assert of_gate(evidence()) == []


@pytest.mark.parametrize(("own_plugin", "status"), [(True, "warn"), (False, "skipped")])
def test_a_gate_that_is_not_there_does_not_pass(own_plugin, status):
    assert [check.status for check in of_gate(evidence(pool=GATED, own_plugin=own_plugin))] == [status]
