import json
from dataclasses import fields
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import reports
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.status import worst
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, DeviceRow, Gap
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import excerpt
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.report import junit, terminal

from tests.support.evidence import evidence, judged, node, pod

WAIVER = {"check": "attribution.exporter", "reason": "ticket 7", "until": "2027-01-10"}
HOT = {"id": "gpu.hot", "that": "max(host.nvml.gpus[].health.temperature_c) < `50`", "message": "a GPU is hot"}


def unnamed(name="n1"):
    return evidence(exported=[[], []], node=node(name))


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([], "unknown"),
        (["skipped"], "unknown"),
        (["pass", "skipped"], "pass"),
        (["warn", "unknown", "pass"], "unknown"),
        (["fail", "unknown"], "fail"),
    ],
)
def test_the_status_is_the_worst_and_nothing_checked_is_unknown(statuses, expected):
    assert worst(statuses) == expected


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, "warn"),
        ({"node": "n1", "device": "GPU-0"}, "warn"),
        ({"node": "n2"}, "fail"),
        ({"until": "2027-01-09"}, "fail"),
        ({"check": "gpu.xid"}, "fail"),
    ],
)
def test_a_waiver_makes_a_warning_until_its_end(changes, status):
    assert judged(unnamed(), waivers=[{**WAIVER, **changes}])["status"] == status


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"waivers": [{**WAIVER, "reason": ""}]}, "reason is missing"),
        ({"waivers": [{**WAIVER, "until": "01/02/2027"}]}, "is not a date"),
        ({"waivers": [{**WAIVER, "node": ""}]}, "would waive it everywhere"),
        ({"checks": [{**HOT, "that": "a < 50"}]}, "is not JMESPath"),
        ({"checks": [{**HOT, "id": "hot"}]}, "Write it like gpu.hot"),
    ],
)
def test_a_bad_rule_is_refused(settings, message):
    with pytest.raises(FleetError, match=message):
        judged(**settings)


@pytest.mark.parametrize(
    ("given", "that", "status"),
    [
        (evidence(), HOT["that"], "pass"),
        (evidence(health={"temperature_c": 55}), HOT["that"], "fail"),
        (evidence(), "host.nvml.typo", "unknown"),
        (evidence(), "!(host.nvml.gpus[?health.temp > `10`])", "unknown"),
        (evidence(), "max(node.metadata)", "unknown"),
        (evidence(host=Gap("skipped", "no agent")), "!(host.nvml.gpus[?error])", "skipped"),
        (evidence(), "length(exporter.devices[?pods]) == `1`", "pass"),
    ],
)
def test_an_own_check_is_true_false_or_not_judged(given, that, status):
    assert [
        check["status"] for check in judged(given, checks=[{**HOT, "that": that}])["checks"] if check["id"] == "gpu.hot"
    ] == [status]


def test_the_report_has_every_field_of_a_check_and_of_a_device():
    document = judged(evidence())
    assert list(document["checks"][0]) == [field.name for field in fields(Check)]
    assert list(document["devices"][0]) == [field.name for field in fields(DeviceRow)]


def test_saved_evidence_has_every_field_of_the_evidence():
    keys = {saved.SOURCES.get(field.name, field.name) for field in fields(evidence())}
    assert set(saved.node_as_json(evidence())) == {*keys, "gaps"}


def test_saved_evidence_gives_the_same_report(tmp_path):
    case = Case(
        "prod",
        [unnamed(), evidence(sliced=True, node=node("n2"), host=Gap("unknown", "silent"))],
        [Check("monitoring.grafana", "pass", "ok")],
    )
    (tmp_path / "evidence.json").write_text(saved.dump(case))
    assert saved.load(str(tmp_path / "evidence.json")) == case
    (tmp_path / "evidence.json").write_text(reports.dump(judged(unnamed())))
    with pytest.raises(FleetError, match=r"is not the evidence\.json"):
        saved.load(str(tmp_path / "evidence.json"))


def test_evidence_holds_no_command_environment_or_annotation_of_a_pod():
    item = pod("a")
    item["spec"]["containers"][0] |= {
        "command": ["marker"],
        "args": ["marker"],
        "env": [{"name": "TOKEN", "value": "marker"}],
    }
    item["metadata"]["annotations"] = {"note": "marker"}
    item["status"]["containerStatuses"] = [{"state": {"terminated": {"message": "marker"}}}]
    assert "marker" not in json.dumps(excerpt.of_pod(item))


def test_the_terminal_shows_the_verdict_then_equal_findings_once():
    denied = Check("node.access", "skipped", "may not exec")
    noise = [
        Check(f"node.kind{number}", "warn", "\x1b[2J" + "x" * 900, "y" * 900, f"pool{number}") for number in range(40)
    ]
    lines = terminal.table(
        judged(*(unnamed(f"n{number}") for number in range(212)), observed=[*noise, denied])
    ).splitlines()
    assert lines[0].startswith("FAIL: ")
    assert lines[1].startswith("FAIL attribution.exporter on 212 nodes: n0, n1, n2 and 209 more")
    assert len(lines) <= 24
    assert all(len(line) <= 250 and "\x1b" not in line for line in lines)


@pytest.mark.parametrize(("status", "place"), [("skipped", 3), ("unknown", 1)])
def test_a_missing_permission_never_stands_above_a_failure(status, place):
    others = [Check("node.pool", other, "it is odd") for other in ("warn", "unknown", "fail")]
    lines = terminal.finding_lines(judged(observed=[*others, Check("node.access", status, "may not exec")]))
    assert lines.index(f"{status.upper()} node.access: may not exec") == place


def test_junit_has_a_case_for_each_check_and_keeps_text_as_text():
    hostile = "</testcase><a>&\x00"
    document = judged(unnamed(), observed=[Check("node.pool", "fail", hostile)])
    root = ElementTree.fromstring(junit.render(document))
    assert len(root.findall(".//testcase")) == int(root.get("tests")) == len(document["checks"])
    assert [failure.get("message") for failure in root.iter("failure")] == [
        hostile.replace("\x00", "\ufffd"),
        "kubelet gave GPU 0 to ml/a, but the exporter names no pod",
    ]
    assert (root.get("failures"), root.get("errors")) == ("2", "1")


@pytest.mark.parametrize(("devices", "status"), [("GPU-0", "fail"), ("GPU-0, GPU-1", "warn")])
def test_a_waiver_for_one_device_does_not_cover_the_others_in_its_finding(devices, status):
    assert (
        judged(evidence([["a"], ["b"]], exported=[[], []]), waivers=[{**WAIVER, "device": devices}])["status"] == status
    )


def test_the_terminal_accounts_for_the_unknown_checks_that_are_no_findings():
    document = judged(unnamed())
    assert "\nUnknown because of these findings: attribution.prometheus\n" in terminal.table(document)
    assert "Unknown" not in terminal.table(judged(evidence()))
