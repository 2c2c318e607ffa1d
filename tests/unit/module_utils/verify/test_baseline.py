"""gpufleet_verify_baseline, through the module, on saved evidence."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import user_files
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.scope import Scope
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.modules import fleet_info, verify

from tests.support import release
from tests.support.evidence import INVENTORY, evidence, node, with_host

STORED = release.GOLDEN / "stored"
REMAP = {"health": {"remap_failed": 1}}
LOST = {"gpu": {"error": "The GPU is lost. Reboot", "health": None}}
NO_AGENT = {"host": Gap("skipped", "no agent")}
KINDS = ("new", "fixed", "changed", "not_checked")


def machine(name="n1", *arguments, **changes):
    """Its GPUs have serials of their own."""
    given = evidence(*arguments, **{"node": node(name), **changes})
    for gpu in given.gpus or []:
        if "inventory" not in changes.get("gpu", {}) or gpu is not given.gpus[-1]:
            gpu["inventory"]["serial"] = f"{name}-{gpu['index']}"
    return given


def case(*nodes, observed=(), **more):
    return Case("prod", list(nodes), list(observed), **more)


@pytest.fixture
def run(tmp_path):
    def run(given, **settings):
        (tmp_path / "saved.json").write_text(saved.dump(given if isinstance(given, Case) else case(given)))
        settings = {"verify_from_evidence": str(tmp_path / "saved.json"), "report_dir": str(tmp_path), **settings}
        result = verify.work({"settings": settings}, False)
        return {**result, **json.loads((tmp_path / "verify.json").read_text())}

    return run


@pytest.fixture
def compare(run, tmp_path):
    """The baseline is the very file that the second run overwrites."""

    def compare(before, after, earlier=None, **settings):
        assert "changes" not in run(before, **earlier or {})
        result = run(after, verify_baseline=str(tmp_path / "verify.json"), **settings)
        return {**result["changes"], "table": result["table"], "summary": result["summary"]}

    return compare


def findings(changes):
    return {kind: [entry["id"] for entry in changes[kind]] for kind in KINDS if changes[kind]}


def hardware(changes):
    return [f"{entry['node']}: {entry['message']}" for entry in changes["gpus"]]


def test_the_same_fleet_has_no_change(compare):
    changes = compare(machine(**REMAP), machine(**REMAP))
    assert set(changes["summary"]["changes"].values()) == {0}
    assert changes["table"].endswith("Since the baseline of 2027-01-10T00:00:00Z: no change.")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, REMAP, {"new": ["gpu.remapping"]}),
        (REMAP, {}, {"fixed": ["gpu.remapping"]}),
        ({"health": {"remap_pending": 1}}, REMAP, {"changed": ["gpu.remapping"]}),
        (LOST, {}, {"fixed": ["gpu.responds"]}),
        ({"host": Gap("unknown", "silent", timed_out=True)}, {}, {"fixed": ["node.reachable"]}),
        ({"exported": [[], []]}, {}, {"fixed": ["attribution.exporter"]}),
        # Its counts, its pods and the device where it shows first do not count.
        ({"health": {"uncorrected_errors": 1}}, {"health": {"uncorrected_errors": 9}, "allocated": [[], ["b"]]}, {}),
        ({"exported": [[], []]}, {"allocated": [[], ["b"]], "exported": [[], []]}, {}),
    ],
)
def test_a_finding_is_new_fixed_or_the_same(compare, before, after, expected):
    assert findings(compare(machine(**before), machine(**after))) == expected


def test_the_same_fault_on_another_gpu_is_another_finding(compare):
    first = machine()
    first.gpus[0]["health"]["remap_failed"] = 1
    changes = compare(first, machine(**REMAP))
    assert [(changes[kind][0]["device"], changes[kind][0]["status"]) for kind in ("fixed", "new")] == [
        ("GPU-0", "pass"),
        ("GPU-1", "fail"),
    ]


def off_the_bus(**driver):
    given = machine(driver=driver)
    given.gpus.pop()
    return given


@pytest.mark.parametrize(
    "after",
    [
        machine(**LOST),
        machine(gpu={**LOST["gpu"], "uuid": None}),
        off_the_bus(),
        off_the_bus(uuids=["GPU-0", "GPU-1"]),
        machine(node=node(ready=False)),
        machine(host=Gap("unknown", "the agent is down")),
        machine(**NO_AGENT, values={"DCGM_FI_DEV_ROW_REMAP_FAILURE": 0}),
        with_host(machine(), nvml={"error": "No driver. Load it", "gpus": []}),
        case(observed=[Check("node.access", "unknown", "these credentials may not list nodes")]),
    ],
)
def test_what_was_not_checked_is_not_fixed(compare, after):
    changes = compare(machine(**REMAP), after)
    assert (changes["fixed"], changes["nodes"]) == ([], [])


@pytest.mark.parametrize(
    "unread",
    [machine(node=node(ready=False)), machine(**NO_AGENT), machine(gpu={**LOST["gpu"], "uuid": None})],
)
def test_a_gpu_that_was_not_read_has_neither_gone_nor_come(compare, unread):
    assert compare(machine(), unread)["gpus"] == compare(unread, machine())["gpus"] == []


def test_an_idle_node_does_not_prove_its_attribution(compare):
    changes = compare(machine(exported=[[], []]), machine(allocated=[[], []]))
    assert findings(changes) == {"not_checked": ["attribution.exporter"]}


def test_a_waiver_and_a_quarantine_fix_nothing(compare):
    waiver = {"check": "gpu.remapping", "reason": "RMA", "until": "2999-01-01"}
    assert findings(compare(machine(**REMAP), machine(**REMAP), waivers=[waiver])) == {"changed": ["gpu.remapping"]}

    def noted(**more):
        record = {"reason": "flash", "phase": "failed", "touched": True, "failure": "no", **more}
        return machine(node=node(cordoned=True, annotations={"gpufleet/maintenance": write_record(record)}))

    changes = compare(noted(), noted(quarantine={"reason": None, "since": 1}))
    assert findings(changes) == {"new": ["node.quarantine"], "not_checked": ["node.ready"]}


def test_tenants_and_objects_are_told_apart(compare):
    def observed(vision, speech, drifted):
        return case(
            observed=[
                Check("tenant.quota", vision, "its quota", namespace="vision"),
                Check("tenant.quota", speech, "its quota", namespace="speech"),
                Check("node.objects", "fail", "it has drifted", object=f"ConfigMap ns/{drifted}"),
            ]
        )

    changes = compare(observed("fail", "pass", "a"), observed("pass", "fail", "b"))
    assert findings(changes) == {kind: ["tenant.quota", "node.objects"] for kind in ("new", "fixed")}
    assert findings(compare(observed("fail", "pass", "a"), observed("skipped", "pass", "a"))) == {
        "not_checked": ["tenant.quota"]
    }


def test_what_lies_outside_the_scope_is_neither_fixed_nor_removed(compare):
    def fleet():
        return case(machine(), machine("n2", **REMAP), machine("n3", pool=Pool("other", {}), **REMAP))

    narrowed = [
        compare(fleet(), fleet(), only_nodes="n1"),
        compare(fleet(), fleet(), only_pools="other"),
        compare(fleet(), case(machine(), scope=Scope(nodes=("n1",)))),
        # n2 has gone to a pool that this run leaves out.
        compare(fleet(), case(machine(), scope=Scope(pools=("training",)), other_nodes=["n2", "n3"])),
    ]
    assert [set(changes["summary"]["changes"].values()) for changes in narrowed] == [{0}] * 4
    widened = compare(fleet(), fleet(), earlier={"only_nodes": "n1"})
    assert (widened["nodes"], widened["gpus"], len(widened["new"])) == ([], [], 2)
    assert "left out 2 of these nodes" in widened["table"]


def test_a_node_alone_does_not_match_its_peers(compare):
    def fleet(version):
        return case(with_host(machine(), nvml={"driver_version": version}), machine("n2"), machine("n3"))

    assert findings(compare(fleet("595.1"), fleet("580.105.08"))) == {"fixed": ["driver.uniform"]}
    alone = compare(fleet("595.1"), fleet("580.105.08"), only_nodes="n1,n2")
    assert findings(alone) == {"not_checked": ["driver.uniform"]}


def card(serial, uuid="GPU-1", **more):
    return {"gpu": {"uuid": uuid, "inventory": {**INVENTORY, "serial": serial, **more}}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (card("A"), card("B", "GPU-9"), ["n1: GPU 1 (A) was replaced by B"]),
        (card("A"), card("B"), ["n1: GPU 1 (A) was replaced by B"]),
        (card(None), card(None, "GPU-9"), ["n1: GPU 1 (GPU-1) was replaced by GPU-9"]),
        (card("A"), card("A", "GPU-9"), ["n1: GPU 1 (A) changed: UUID GPU-1 to GPU-9"]),
        (card("A"), card("A", power_limit_w=300), ["n1: GPU 1 (A) changed: power limit 400 W to 300 W"]),
        (card(None, vbios=None), card("A"), []),
        # Two GPUs of one board.
        (card("n1-0"), card("n1-0"), []),
    ],
)
def test_a_gpu_is_its_serial_or_else_its_uuid(compare, before, after, expected):
    assert hardware(compare(machine(**before), machine(**after))) == expected


def test_a_gpu_moves_or_goes(compare):
    before = case(machine(**card("A", "GPU-a")), machine("n2", **card("B", "GPU-b")))
    after = case(machine(**card("B", "GPU-b")), machine("n2", **card("A", "GPU-a")))
    assert hardware(compare(before, after)) == ["n2: GPU 1 (A) came from n1", "n1: GPU 1 (B) came from n2"]
    assert hardware(compare(machine(), off_the_bus())) == ["n1: GPU 1 (n1-1) is gone"]


def test_the_terminal_has_a_few_lines_for_any_fleet(compare):
    names = [f"n{number}" for number in range(12)]
    before = case(*(machine(name, **REMAP) for name in [*names, "old"]))
    upgraded = [with_host(machine(name), nvml={"driver_version": "595.1"}) for name in [*names, "new"]]
    upgraded[0] = replace(upgraded[0], pool=Pool("other", {}))
    assert compare(before, case(*upgraded))["table"].splitlines()[-6:] == [
        "Since the baseline of 2027-01-10T00:00:00Z:",
        "  Fixed (12): gpu.remapping on n0, n1, n2 and 9 more",
        "  Not checked this time (1): gpu.remapping on old",
        "  GPUs (4): old: GPU 0 (old-0) is gone; old: GPU 1 (old-1) is gone; new: GPU 0 (new-0) is new; and 1 more",
        "  Drivers (12): 580.105.08 to 595.1 on n0, n1, n2 and 9 more",
        "  Nodes (3): moved from training to other: n0; added: new; removed: old",
    ]


def test_a_released_report_is_a_baseline(run):
    released = saved.load(str(STORED / "evidence.json"))
    baseline = {"verify_baseline": str(STORED / "verify.json")}
    assert set(run(released, **baseline)["summary"]["changes"].values()) == {0}
    changed = next(entry for entry in released.nodes if entry.name == "h100-1")
    old_uuid, changed.gpus[0]["uuid"] = changed.gpus[0]["uuid"], "GPU-new"
    changed.answer["nvml"]["driver_version"] = "595.1"
    changed.answer["driver"]["uuids"] = ["GPU-new"]
    changes = run(released, **baseline)["changes"]
    assert hardware(changes) == [f"h100-1: GPU 0 ({old_uuid}) was replaced by GPU-new"]
    assert changes["drivers"] == [{"node": "h100-1", "before": "580.105.08", "after": "595.1"}]


def released_with(**changes):
    return json.dumps(json.loads((STORED / "verify.json").read_text()) | changes)


def test_a_released_reports_tenants_are_told_apart(run, tmp_path):
    (quota,) = [check for check in json.loads(released_with())["checks"] if check["id"] == "tenant.quota"]
    (tmp_path / "old.json").write_text(released_with(fleet="prod", checks=[{**quota, "status": "fail"}]))
    observed = [
        Check("tenant.quota", "pass", "its quota", namespace="vision"),
        Check("tenant.quota", "fail", "its quota", namespace="speech"),
    ]
    changes = run(case(observed=observed), verify_baseline=str(tmp_path / "old.json"))["changes"]
    assert findings(changes) == {"new": ["tenant.quota"], "fixed": ["tenant.quota"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "breaks at line 1"),
        ("[" * 100_000, "not JSON|breaks"),
        ("\udcff", "not JSON"),
        ("[]", "under the key format"),
        ((STORED / "evidence.json").read_text(), "it has no key status"),
        ((STORED / "usage.json").read_text(), "it has no key status"),
        (released_with(time="yesterday"), "wrong value for time"),
        (released_with(format=2), "format 2"),
        (released_with(devices=None), "no list of devices"),
        (released_with(checks=[{"id": 1}]), r"checks\[0\] has a wrong value for id"),
        (released_with(scope={"pools": [[]]}), "its scope has a wrong value for pools"),
        (released_with(fleet="other"), "of the fleet other, and this is lab"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_a_wrong_file_is_refused_before_any_work(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "old.json").write_text(content, errors="surrogateescape")
    settings = {"name": "lab", "pools": [{"name": "a", "selector": {"a": "b"}}], "report_dir": str(tmp_path / "new")}
    # No cluster is named, so any work would fail in other words. fleet_info is the first task of site and upgrade.
    for module in (verify, fleet_info):
        with pytest.raises(FleetError, match=f"gpufleet_verify_baseline: the file .*old.json.*({cause})"):
            module.work({"settings": {**settings, "verify_baseline": str(tmp_path / "old.json")}}, False)
    assert not (tmp_path / "new").exists()


def test_an_oversized_file_is_not_read(run, tmp_path):
    with (tmp_path / "old.json").open("wb") as file:
        file.truncate(user_files.BASELINE + 1)
    with pytest.raises(FleetError, match="larger than 128 MiB"):
        run(machine(), verify_baseline=str(tmp_path / "old.json"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_has_saved_is_read(run, tmp_path, encoding):
    (tmp_path / "old.json").write_text(released_with(time="2026-12-29T16:01:27+05:30"), encoding=encoding)
    changes = run(machine(), verify_baseline=str(tmp_path / "old.json"))["changes"]
    assert changes["baseline"] == {"time": "2026-12-29T10:31:27Z", "status": "pass"}
