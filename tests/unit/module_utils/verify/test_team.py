"""gpufleet_only_namespaces in verify. The team is `ml`, and all that belongs to others has `secret` in its name."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import cache, description
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import dra
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.modules import diagnose, verify
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _page

from tests.support import release
from tests.support.claims import claim, device, resource_slice
from tests.support.evidence import evidence, exporter_pod, findings_of, node, pod, with_host

THEIR_PID = 987654
NO_AGENT = {"host": Gap("skipped", "no agent")}


def theirs(name):
    return name.replace("ml/secret", "secret-team/secret")


def mixed(*arguments, **changes):
    """Each pod whose name starts with `secret` is another team's, with its container, its labels and its processes."""
    given = evidence(*arguments, **changes)
    for item in given.pods:
        if item["metadata"]["name"].startswith("secret"):
            item["metadata"] |= {"namespace": "secret-team", "labels": {"app": "secret-workload"}}
            item["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "secret-set", "controller": True}]
            item["spec"]["containers"].append({"name": "secret-sidecar", "image": "secret-image"})
    for source in (given.scrape, given.stored):
        for series in getattr(source, "devices", {}).values():
            series.pods = frozenset(map(theirs, series.pods))
    for part in (part for gpu in given.gpus or [] for part in (gpu, *gpu["mig_devices"])):
        for process in part["processes"]:
            if process["pod_uid"] != "uid-a":
                process.update(name="secret-process", pid=THEIR_PID)
    return given


def on_dra():
    def claimant(name):
        using = {"name": "main", "image": "job", "resources": {"claims": [{"name": f"{name}-gpu"}]}}
        return pod(name, None, resourceClaims=[{"name": "gpu", "resourceClaimName": name}], containers=[using])

    claims = [
        claim("a", ["gpu-0"], ["uid-a"], namespace="ml"),
        claim("secret-claim", ["gpu-0"], ["uid-secret"], namespace="secret-team"),
        claim("secret-idle", ["gpu-1"], [], namespace="secret-team"),
    ]
    state = dra.by_node({"n1": []}, [resource_slice([device("gpu-0", "GPU-0"), device("gpu-1", "GPU-1")])], claims)
    held = [["a", "secret"], []]
    live = [claimant("a"), claimant("secret")]
    given = mixed([[], []], held, held, live, node=node(gpus=0), own_plugin=False, dra=state["n1"])
    prepared = [{key: entry[key] for key in ("claim", "device", "pod_uids")} for entry in state["n1"]["claimed"]]
    return with_host(given, kubelet={"claims": prepared})


def with_second_exporter():
    item = exporter_pod()
    item["metadata"] |= {"name": "secret-exporter", "uid": "uid-secret-exporter"}
    gap = Gap("fail", "2 exporters run here: ml/exporter, secret-team/secret-exporter.")
    return mixed(live=[pod("a"), item], scrape=gap)


def with_records():
    record = {
        **{"reason": "flash", "phase": "failed", "touched": True, "failure": "secret-gone/job was not evicted"},
        **{"evicted": ["secret-gone/job"], "bystanders": ["secret-process"]},
        "quarantine": {"reason": "secret-team broke it", "since": 1},
    }
    annotations = {
        "gpufleet/maintenance": write_record(record),
        "gpufleet/driver": write_record({"failed": {"595": "secret-process (7) holds the GPUs"}}),
        "gpufleet/hold": "secret-team trains until Friday",
    }
    item = node(cordoned=True, annotations=annotations)
    message = "ErrorCode:119 NVRM: Xid 119, name=secret-process"
    item["status"]["conditions"].append({"type": "SysLogsXIDError", "status": "True", "message": message})
    pool = Pool("training", {}, cache=cache.parse({"path": "/mnt/cache", "namespaces": ["ml", "secret-team"]}, "cache"))
    given = mixed(node=item, pool=pool)
    state = {"error": "no disk", "path": "/cache", "mounted": False, "missing_folders": ["secret-team"]}
    given.host.update(cache=state, restore_error="secret-process (7) holds the GPUs")
    return given


def settled(given):
    """As after a second reading that showed the same."""
    return replace(given, lasting=sorted(findings_of(given).suspicions))


SHARED = [["a", "secret"], ["secret-2"]]
CASES = {
    "shared": lambda: mixed(SHARED),
    "sliced": lambda: mixed(SHARED, sliced=True),
    "no agent": lambda: mixed(SHARED, **NO_AGENT),
    "swapped": lambda: mixed([["a"], ["secret"]], exported=[["secret"], ["a"]]),
    "swapped, no agent": lambda: mixed([["a"], ["secret"]], exported=[["secret-old"], ["secret"]], **NO_AGENT),
    "unnamed": lambda: mixed(SHARED, exported=[[], []]),
    "one sharer": lambda: mixed(SHARED, exported=[["secret"], ["secret-2"]]),
    "intruder": lambda: mixed([["a"], ["secret"]], running=[["a", "secret"], []]),
    "in no pod": lambda: mixed([["a"], []], running=[["a", None, "secret-ended"], []]),
    "failed GPU": lambda: mixed([["secret-2"], ["a", "secret"]], health={"remap_failed": 1}),
    "lost GPU": lambda: mixed([["a"], ["secret"]], gpu={"error": "It is lost. Reboot", "uuid": None}),
    "not ready": lambda: mixed(SHARED, node=node(ready=False)),
    "dra": on_dra,
    "second exporter": with_second_exporter,
    "records": with_records,
}
OBSERVED = [
    Check("tenant.quota", "fail", "secret-team: a pod is admitted", namespace="secret-team"),
    Check("tenant.quota", "unknown", 'namespaces "secret-team" not found'),
    Check("tenant.quota", "pass", "ml: its quota refuses 5", namespace="ml"),
    Check("node.objects", "fail", "the RoleBinding secret-team/x was removed", object="RoleBinding secret-team/x"),
    Check("placement.policy", "unknown", "exceeded quota in secret-team"),
    Check("monitoring.rules", "fail", 'duplicate series {pod="secret"}'),
    Check("node.pool", "warn", "it was not verified, and secret-far/job holds a GPU there", node="n9"),
]
EVENT = {"time": "2027-01-03T10:00:00Z", "kind": "accept", "step": None, "outcome": "failed", "node": "n1"}
HISTORY = [{"node": "n1", "uuid": "GPU-0", "events": [{**EVENT, "findings": ["secret-old/job ran"]}], "earlier": 0}]


@pytest.fixture
def run(tmp_path):
    def run(given, folder="team", observed=(), **settings):
        (tmp_path / "saved.json").write_text(saved.dump(Case("prod", [given], list(observed), history=HISTORY)))
        usual = {"verify_from_evidence": str(tmp_path / "saved.json"), "verify_save_evidence": True}
        result = verify.work({"settings": {**usual, "report_dir": str(tmp_path / folder), **settings}}, False)
        _page.write_beside(result["summary"]["report"])
        files = {path.name: path.read_text() for path in (tmp_path / folder).iterdir()}
        return {**result, **json.loads(files["verify.json"]), "written": json.dumps([result, files])}

    return run


def verdicts(report):
    return [(check["id"], check["status"], check["device"]) for check in report["checks"]]


def of_team(report):
    rows = [(row["uuid"], row["attribution"], row["pods"]) for row in report["devices"]]
    return [(uuid, attribution, ["ml/a"]) for uuid, attribution, pods in rows if "ml/a" in pods]


@pytest.mark.parametrize("name", CASES)
def test_nothing_that_is_written_names_another_team_and_the_team_is_judged_as_in_the_whole(run, tmp_path, name):
    given = settled(CASES[name]())
    whole = run(given, "whole", OBSERVED)
    team = run(given, "team", OBSERVED, only_namespaces="ml", verify_baseline=str(tmp_path / "whole/verify.json"))
    assert "secret" in whole["written"]
    assert [word for word in ("secret", str(THEIR_PID)) if word in team["written"]] == []

    assert of_team(team) == of_team(whole)
    assert {pod for row in team["devices"] + team["checks"] for pod in row["pods"]} <= {"ml/a"}
    assert team["gpus"] == whole["gpus"]
    of_node = [verdict for verdict in verdicts(whole) if verdict[0].startswith(("gpu", "driver", "plugin", "cache"))]
    assert set(of_node) <= set(verdicts(team))
    assert team["changes"]["fixed"] == []

    again = run(given, "again", verify_from_evidence=str(tmp_path / "team/evidence.json"))
    assert (verdicts(again), again["devices"], again["scope"]) == (verdicts(team), team["devices"], team["scope"])


@pytest.mark.parametrize(("team", "owners"), [("vision", ["vision", "vision", None]), ("ml", [None])])
def test_released_evidence_shows_a_team_only_its_own_tenant(run, team, owners):
    report = run(mixed(SHARED), only_namespaces=team, verify_from_evidence=str(release.GOLDEN / "stored/evidence.json"))
    assert [check["namespace"] for check in report["checks"] if check["id"].startswith("tenant.")] == owners


def test_another_teams_broken_chain_is_not_the_teams_finding(run):
    given = mixed([["a"], ["secret"]], exported=[["a"], []])
    team = run(given, only_namespaces="ml")
    assert (run(given)["status"], team["status"]) == ("fail", "pass")
    assert [(row["uuid"], row["pods"]) for row in team["devices"]] == [("GPU-0", ["ml/a"])]


def test_an_intruder_is_reported_without_its_name(run):
    team = run(settled(CASES["intruder"]()), only_namespaces="ml")
    assert (
        "FAIL attribution.kubelet on n1: (other)/pod-1 runs on GPU 0, which the kubelet gave to ml/a" in team["table"]
    )


def test_a_misspelt_namespace_warns_and_suggests_no_other(run):
    team = run(mixed(SHARED), only_namespaces="ml, secre-team")
    assert (team["status"], "secret" in team["written"]) == ("warn", False)
    assert [warning.partition(":")[0] for warning in team["warnings"]] == ["secre-team"]


def test_a_teams_evidence_cannot_stand_for_another_teams(run, tmp_path):
    run(mixed(SHARED), only_namespaces="ml")
    with pytest.raises(FleetError, match="was saved for other namespaces than web"):
        run(mixed(), only_namespaces="web", verify_from_evidence=str(tmp_path / "team/evidence.json"))


def test_a_run_that_it_would_not_narrow_refuses_it():
    settings = {"only_namespaces": "ml", "only_nodes": "n1"}
    with pytest.raises(FleetError, match="narrows only the playbooks verify and usage"):
        description.parse(settings)
    with pytest.raises(FleetError, match="narrows only the playbooks verify and usage"):
        diagnose.work({"settings": settings}, False)


@pytest.mark.parametrize("key", ["namespace", "only_namespace", "usage_namespaces", "skip_namespaces"])
def test_a_near_miss_would_give_the_whole_report_and_is_refused(key):
    with pytest.raises(FleetError, match="Did you mean gpufleet_only_namespaces"):
        description.parse({key: "ml"}, read_only=True)
