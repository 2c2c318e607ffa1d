"""Every job template and workflow through ansible-runner, with -vvv and --diff.

The tests share one fleet, and the last removes it.
"""

import json

import pytest

from lab.host import layout
from tests.support import awx, lab
from tests.support.bundles import HOSTILE_REASON, Opened

pytestmark = pytest.mark.usefixtures("first_site")


def unproved(job):
    return {
        check["id"]
        for check in job.checks()
        if "may not" in check["message"] or check["status"] not in ("pass", "skipped")
    }


def test_the_site_workflow_writes_only_after_approval(first_site, secrets):
    check, apply, verify = (first_site[name] for name in ("check", "apply", "verify"))
    assert (check.artifacts["gpufleet_verify"], first_site["approve"]) == ({"status": "skipped"}, [])
    plan = check.artifacts["gpufleet_plan"]
    assert (plan["status"], plan["changed"], plan["lines"][0] in check.text) == ("complete", True, True)
    assert "gpufleet_plan" not in apply.artifacts
    assert "+kind: DaemonSet" in check.text
    assert "grafana-admin, with a new password" in apply.text
    summary = verify.artifacts["gpufleet_verify"]
    assert (summary["status"], summary["devices"], summary["findings"], verify.changed, unproved(verify)) == (
        "pass",
        2 * 8 + 2 * 7,
        [],
        0,
        set(),
    )
    assert [job.shows(*secrets) for job in (check, apply, verify)] == [[], [], []]


def test_the_inventory_source_has_the_description_and_the_nodes(server, kubeconfig, description, secrets):
    said = server.update_inventory(kubeconfig)
    assert sorted(server.inventory["gpufleet_nodes"]["hosts"]) == lab.GPU_NODES
    assert set(server.inventory["all"]["vars"]) == set(description)
    assert [secret for secret in secrets if secret in said] == []
    # The credential's file has another name in each job.
    assert "gpufleet_kubeconfig" not in json.dumps(server.inventory)


def test_the_nightly_verification_names_the_one_right_that_it_lacks(server, kubeconfig, secrets):
    job = server.run_schedule(awx.NIGHTLY, [kubeconfig])
    assert (unproved(job), job.shows(*secrets)) == ({"node.access", "tenant.network"}, [])


def test_with_exec_in_the_tenants_site_changes_nothing_and_proves_all(server, kubeconfig, secrets):
    for tenant in ("gpu-training", "gpu-inference"):
        role = "gpufleet-maintainer-exec"
        lab.kubectl(
            "create",
            "rolebinding",
            role,
            f"--namespace={tenant}",
            f"--clusterrole={role}",
            "--serviceaccount=gpufleet-system:gpufleet-maintainer",
        )
    job = server.launch(
        "gpufleet site", [kubeconfig], {"gpufleet_verify_probe": "pool", "gpufleet_admission_confirm": "false"}
    )
    assert (job.changed, job.artifacts["gpufleet_verify"]["status"], unproved(job), job.shows(*secrets)) == (
        0,
        "pass",
        set(),
        [],
    )
    assert [check["status"] for check in job.checks() if check["id"] == "tenant.network"] == ["pass", "pass"]


def test_a_failed_verification_still_passes_on_its_findings(server, bearer, secrets):
    lab.ctl("fault", "h100-2", "row-remapping")
    try:
        job = server.launch(
            "gpufleet verify",
            [bearer],
            {"gpufleet_only_nodes": "h100-1, h100-2", "gpufleet_verify_probe": "none"},
            ok=False,
        )
    finally:
        lab.ctl("heal", "h100-2")
    summary = job.artifacts["gpufleet_verify"]
    assert (
        summary["status"],
        summary["devices"],
        {finding["node"] for finding in summary["findings"]},
        job.shows(*secrets),
    ) == ("fail", 16, {"h100-2"}, [])


@pytest.fixture
def quick_and_evicting(server, description, bearer, request):
    """An inventory with a short load, which tells every run to wait for jobs and then to evict them."""
    quick = {"acceptance": {"duration": "1s"}}
    pools = lab.pools(training=quick, inference=quick)
    evicting = {"gpufleet_upgrade_evict": True, "gpufleet_upgrade_wait_for_jobs": getattr(request, "param", "12h")}
    server.describe({**description, **evicting, "gpufleet_pools": pools})
    server.update_inventory(bearer)
    yield
    server.describe(description)
    server.update_inventory(bearer)


@pytest.fixture
def busy_node():
    spec = lab.job_spec("a100-1", nodeSelector={"gpufleet/pool": "inference"})
    lab.apply(lab.workload("Deployment", "spared", spec, "gpu-inference"))
    lab.kubectl("rollout", "status", "--namespace=gpu-inference", "deployment/spared", "--timeout=90s")
    yield "a100-1"
    lab.kubectl("delete", "--namespace=gpu-inference", "deployment/spared", "--cascade=foreground")


@pytest.mark.usefixtures("quick_and_evicting")
def test_the_weekly_acceptance_tests_the_idle_nodes_and_spares_the_busy_one(server, bearer, busy_node, secrets):
    def jobs():
        return [pod["metadata"]["uid"] for pod in lab.get("pods", "--namespace=gpu-inference")["items"]]

    before = jobs()
    job = server.run_schedule(awx.WEEKLY, [bearer])
    report = json.loads((job.reports / "accept.json").read_text())
    outcomes = {entry["node"]: entry["outcome"] for entry in report["nodes"]}
    assert outcomes == dict.fromkeys(lab.GPU_NODES, "accepted") | {busy_node: "skipped"}
    assert (jobs(), lab.cordoned(), job.shows(*secrets)) == (before, [], [])
    summary = job.artifacts["gpufleet_accept"]
    assert (summary["status"], summary["page"].endswith("reports/accept.html")) == ("warn", True)


@pytest.mark.usefixtures("quick_and_evicting")
def test_only_the_named_node_is_accepted(server, kubeconfig, secrets):
    job = server.launch("gpufleet accept", [kubeconfig], {"gpufleet_only_nodes": "h100-2"})
    assert "PASS: 1 of 1 node accepted" in job.text
    assert (job.artifacts["gpufleet_accept"]["status"], lab.cordoned(), job.shows(*secrets)) == ("pass", [], [])


def test_diagnose_passes_on_the_ticket_and_lacks_no_right(server, kubeconfig, secrets):
    job = server.launch("gpufleet diagnose", [kubeconfig], {"gpufleet_only_nodes": "h100-1"})
    taken = job.artifacts["gpufleet_diagnose"]["bundles"]["h100-1"]
    assert (taken["ticket"], taken["gaps"]) == (Opened(taken["path"]).summary, [])
    assert (job.changed, job.shows(*secrets)) == (0, [])


@pytest.fixture
def trainer():
    spec = lab.job_spec("h100-1", nodeSelector={"gpufleet/pool": "training", "kubernetes.io/hostname": "h100-1"})
    lab.apply(lab.workload("Deployment", "trainer", spec, "gpu-training"))
    lab.kubectl("rollout", "status", "--namespace=gpu-training", "deployment/trainer", "--timeout=90s")
    (pod,) = lab.get("pods", "--namespace=gpu-training", "--selector=app=trainer")["items"]
    yield pod["metadata"]["name"]
    lab.kubectl("delete", "--namespace=gpu-training", "deployment/trainer", "--cascade=foreground")


@pytest.mark.usefixtures("quick_and_evicting")
@pytest.mark.parametrize("quick_and_evicting", ["0"], ids=["no wait"], indirect=True)
def test_the_incident_workflow_closes_at_once_and_evicts_only_after_approval(server, bearer, trainer, secrets):
    def state():
        pods = [pod["metadata"] for pod in lab.get("pods", "--namespace=gpu-training")["items"]]
        return lab.cordoned(), trainer in [pod["name"] for pod in pods if "deletionTimestamp" not in pod]

    lab.ctl("fault", "h100-1", "xid")
    answers = {"gpufleet_only_nodes": "h100-1", "gpufleet_reason": HOSTILE_REASON, "gpufleet_upgrade_evict": "true"}
    jobs = {}
    for name, job in server.workflow(awx.INCIDENT, [bearer], answers):
        jobs[name] = job
        assert state() == (([], False) if name == "apply" else (["h100-1"], True)), name

    closed = jobs["quarantine"].artifacts["gpufleet_quarantine"]["h100-1"]
    assert (closed["reason"], closed["jobs"]) == (HOSTILE_REASON, [f"gpu-training/{trainer}"])
    assert f"It would be reset, and tested. It would evict gpu-training/{trainer}." in jobs["check"].text
    repaired = jobs["apply"].artifacts["gpufleet_repair"]["h100-1"]
    assert (repaired["outcome"], repaired["action"], repaired["evicted"]) == ("repaired", "reset", closed["jobs"])
    for told in (closed, repaired):
        assert all(words in told["ticket"] for words in ("XID 119", trainer, "{{ 7*7 }} <script> $(id)"))
        assert "Not read" not in told["ticket"]
    assert [jobs[name].shows(*secrets) for name in ("quarantine", "check", "apply")] == [[], [], []]


def test_the_upgrade_workflow_evicts_only_when_the_survey_says_so(server, description, bearer, secrets):
    spec = lab.job_spec("a100-1", nodeSelector={"gpufleet/pool": "inference"})
    lab.apply(lab.workload("Deployment", "server", spec, "gpu-inference"))
    lab.kubectl("rollout", "status", "--namespace=gpu-inference", "deployment/server", "--timeout=90s")
    # AWX keeps the inventory in its database, so a path starts from the project's root.
    layouts = {
        "version": "v1",
        "mig-configs": {"halves": [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]},
    }
    (server.project / "mig.yml").write_text(json.dumps(layouts))
    server.describe(
        {**description, "gpufleet_pools": lab.pools(inference={"mig": {"config_file": "mig.yml", "layout": "halves"}})}
    )
    server.update_inventory(bearer)
    answers = {
        "gpufleet_only_pools": "inference",
        "gpufleet_upgrade_max_unavailable": "2",
        "gpufleet_upgrade_stop_after": "4h",
        "gpufleet_upgrade_os": "false",
    }

    spared = server.launch(
        "gpufleet upgrade",
        [bearer],
        {**answers, "gpufleet_upgrade_evict": "false", "gpufleet_upgrade_wait_for_jobs": "0"},
    )
    assert spared.artifacts["gpufleet_upgrade"]["a100-1"]["outcome"] == "skipped"

    jobs = {}
    for name, job in server.workflow(
        "gpufleet upgrade with approval", [bearer], {**answers, "gpufleet_upgrade_evict": "true"}
    ):
        jobs[name] = lab.get("node", "a100-1")["status"]["allocatable"]["nvidia.com/gpu"] if name == "approve" else job
    assert ("gpu-inference/server-" in jobs["check"].text, jobs["approve"]) == (True, "14")
    applied = jobs["apply"].artifacts
    assert (set(applied), applied["gpufleet_upgrade"]["a100-1"]["outcome"]) == (
        {"gpufleet_upgrade", "gpufleet_verify", "gpufleet_versions"},
        "done",
    )
    assert (
        jobs["verify"].artifacts["gpufleet_verify"]["status"],
        jobs["verify"].artifacts["gpufleet_verify"]["devices"],
    ) == ("pass", 2 * 2)
    assert [job.shows(*secrets) for job in (spared, jobs["check"], jobs["apply"], jobs["verify"])] == [[], [], [], []]
    lab.kubectl("delete", "--namespace=gpu-inference", "deployment/server", "--cascade=foreground")


def test_usage_passes_on_its_totals(server, bearer, secrets):
    job = server.launch(
        "gpufleet usage",
        [bearer],
        {"gpufleet_usage_window": "30m", "gpufleet_usage_by": "pool", "gpufleet_usage_end": ""},
    )
    summary = job.artifacts["gpufleet_usage"]
    assert (summary["by"], job.changed, job.shows(*secrets)) == ("pool", 0, [])
    assert 0 < summary["physical_gpu_hours"] <= 18 / 2


def test_only_the_named_node_is_rebooted(server, kubeconfig, secrets):
    def boots():
        return {node["metadata"]["name"]: node["status"]["nodeInfo"]["bootID"] for node in lab.get("nodes")["items"]}

    before = boots()
    job = server.launch(
        "gpufleet reboot", [kubeconfig], {"gpufleet_only_nodes": "h100-2", "gpufleet_upgrade_max_unavailable": "1"}
    )
    assert {name: entry["outcome"] for name, entry in job.artifacts["gpufleet_upgrade"].items()} == {"h100-2": "done"}
    assert ([name for name, boot in boots().items() if boot != before[name]], lab.cordoned(), job.shows(*secrets)) == (
        ["h100-2"],
        [],
        [],
    )


def test_the_auditor_can_verify_and_cannot_converge(server, bearer):
    token = lab.kubectl("create", "token", "gpufleet-auditor").strip()
    auditor = (awx.BEARER, {**bearer[1], "bearer_token": token})
    job = server.launch("gpufleet verify", [auditor])
    assert (job.artifacts["gpufleet_verify"]["status"], "may not use pods/exec" in job.text, job.shows(token)) == (
        "pass",
        True,
        [],
    )
    refused = server.launch("gpufleet site", [auditor], ok=False)
    assert ("is forbidden" in refused.text, refused.changed, refused.shows(token)) == (True, 0, [])


def test_teardown_needs_an_administrator_and_the_job_type_run(server, bearer, secrets):
    def ours():
        return len(lab.get("daemonsets", "--namespace=gpufleet-system")["items"]), len(
            lab.get("nodes", "--selector=gpufleet/pool")["items"]
        )

    before, answers = ours(), {"gpufleet_teardown_confirm": "training, inference, prometheus"}
    refused = server.launch("gpufleet teardown", [bearer], answers, job_type="run", ok=False)
    assert ("is forbidden" in refused.text, ours()) == (True, before)

    config = layout.KUBECONFIG.read_text()
    admin = [(awx.KUBECONFIG, {"kubeconfig": config})]
    listed = server.launch("gpufleet teardown", admin)
    assert ("Will keep the MIG layout on a100-1" in listed.text, ours()) == (True, before)
    job = server.launch("gpufleet teardown", admin, answers, job_type="run")
    assert ("Kept " in job.text, ours()) == (False, (0, 0))
    assert "DaemonSet gpufleet-system/node-agent-training" in job.artifacts["gpufleet_teardown"]["removed"]
    assert [one.shows(*secrets, json.loads(config)["users"][0]["user"]["token"]) for one in (refused, listed, job)] == [
        [],
        [],
        [],
    ]
    # Its account is in gpufleet-system, and a later site needs it.
    assert lab.get("namespace", "gpufleet-system")["status"]["phase"] == "Active"
