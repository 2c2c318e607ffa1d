"""The plan of check mode is true: it has every task that predicts a change, and the run then does what it says."""

import json
import re

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.plan_report import screen

from tests.support.simulation import azure as simulated_azure

TO_TWO_SLICES = {
    "gpus": [{"index": 0, "before": {"1g.10gb": 3, "3g.40gb": 1}, "after": {"3g.40gb": 2}}],
    "strategy": {"before": "mixed", "after": "mixed"},
    "replicas": {"before": 1, "after": 1},
    "plugin_differs": False,
    "record_differs": True,
}
OLD_DRIVER = {
    "loaded": "580.105.08",
    "kernel": "6.1",
    "unheld": [],
    "owner": None,
    "needs": {"driver": "driver 580.105.08 -> 580.178.04 (open)"},
    "refusal": None,
    "reboot_due": True,
    "dependents": [],
    "from_packages": False,
}


def effects(plan):
    return {(entry["effect"], entry["name"]): entry["details"] for entry in plan["disruptions"]}


def changes(plan):
    return {(change["action"], change["kind"], change["name"]): change["details"] for change in plan["changes"]}


@pytest.fixture
def check(cluster, tmp_path):
    """Runs a real playbook in check mode, over an earlier plan. Returns its status, its output and plan.json."""

    def check(playbook, *arguments, **settings):
        (tmp_path / "plan.json").write_text('"stale"')
        settings |= {"agent": "disabled", "report_dir": str(tmp_path)}
        status, output = cluster.playbook(f"gpufleet.cluster.{playbook}", "--check", *arguments, **settings)
        print(output)
        return status, output, json.loads((tmp_path / "plan.json").read_text())

    return check


def changed_tasks(output):
    tasks = re.findall(r"^TASK \[(.*)\] \**\n((?:(?!TASK \[).*\n)*)", output, re.MULTILINE)
    return {name for name, body in tasks if re.search(r"^changed: ", body, re.MULTILINE)}


def test_site_ends_with_a_plan_of_exactly_the_tasks_that_change(cluster, check, monkeypatch):
    monkeypatch.setenv("ANSIBLE_SHOW_CUSTOM_STATS", "1")
    cluster.add_node("n1", "training")
    monitoring = {"stack": "bundled", "remote_write": [{"url": "https://store.invalid/push?api_key=hunter2"}]}
    pools, tenants = [{"name": "training", "selector": {"rack": "training"}}], [{"name": "ml"}]
    status, output, plan = check("site", pools=pools, tenants=tenants, monitoring=monitoring)
    assert (status, plan["format"], plan["status"]) == (0, 1, "complete")
    assert {task for change in plan["changes"] for task in change["tasks"]} == changed_tasks(output)
    assert [change for change in plan["changes"] if change["kind"] == "task"] == []
    assert ("add", "Secret", "gpufleet-monitoring/prometheus-config") in changes(plan)
    before, shown = output.split("\nPlan for site on prod: ")
    assert ("\nWill add:\n" in shown, shown.rstrip().endswith("/plan.html")) == (True, True)
    assert ("gpufleet_plan" in before.partition("PLAY RECAP")[2], "hunter2" in json.dumps(plan) + output) == (
        True,
        False,
    )


def test_a_run_with_tags_has_a_partial_plan_under_any_callback(cluster, check, monkeypatch):
    monkeypatch.setenv("ANSIBLE_STDOUT_CALLBACK", "minimal")
    cluster.provision(training=["n1"])
    status, output, plan = check("teardown", "--tags=none")
    assert (status, plan["status"], plan["changed"]) == (0, "partial", False)
    assert output.count("\nPartial plan for teardown on prod (only tags none): nothing will change.\n") == 1


def test_a_run_that_fails_has_an_incomplete_plan_with_the_cause(cluster, check):
    cluster.settings["pools"] = [{"name": "training", "selector": {"rack": "training"}}]
    for name in ("n1", "n2"):
        cluster.add_node(name, "training")
    cluster.add_pod("web", "n2", gpus=0)
    cluster.add_disruption_budget("guard", {"app": "web"})
    status, output, plan = check("maintain", "-e", "maintenance_reboot=true")
    turns = {turn["node"]: (turn["outcome"], turn["reboot"]) for turn in plan["maintenance"]}
    assert (status, plan["status"]) == (2, "failed")
    assert turns == {"n1": ("done", True), "n2": ("failed", False)}
    assert set(re.findall(r"^changed: \[(\S+)\]", output, re.MULTILINE)) == set(turns)
    assert re.search(r"\nPREDICTED TO FAIL. Plan for maintain.*\n.* at n2.*\n\nWill fail:\n  n2: .*jobs/guard", output)
    blocked = plan["maintenance"][-1]
    assert (blocked["pods"], blocked["blockers"], blocked["budgets"]) == (["jobs/web"], ["jobs/web"], ["jobs/guard"])
    assert ("at a time: n1, n2\n" in output, list(effects(plan))) == (True, [("reboot", "n1")])


def test_a_drain_that_will_fail_still_evicts_the_other_pods_and_has_the_remedy_that_fits(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("free", "n1")
    cluster.add_pod("guarded", "n1")
    cluster.add_disruption_budget("guard", {"app": "guarded"})

    def predicted(**status):
        path = "/apis/policy/v1/namespaces/jobs/poddisruptionbudgets/guard/status"
        cluster.api.patch(path, {"status": status}, "kube-controller-manager")
        run = cluster.run(check_mode=True, upgrade_evict=True)
        run.maintain()
        return run.plan()

    reason = predicted(expectedPods=3, currentHealthy=1)["maintenance"][0]["reason"]
    assert "The budget jobs/guard needs 1 of its 3 pods healthy, and has 1. Bring its other pods up" in reason
    plan = predicted(expectedPods=1, currentHealthy=1)
    done = cluster.run(upgrade_evict=True).maintain()["n1"]
    assert effects(plan)["end_pods", "n1"] == done["evicted"] == ["jobs/free"]
    for text in (plan["maintenance"][0]["reason"], done["msg"]):
        assert ("Bring its other pods up" in text, "jobs/guard allows no eviction" in text) == (False, True)


def test_a_prometheus_without_a_volume_loses_its_metrics_to_a_drain_and_to_teardown(cluster):
    cluster.provision(training=["n1"])
    labels, volumes = {"app.kubernetes.io/name": "prometheus"}, [{"name": "data", "emptyDir": {}}]
    pod = cluster.add_pod("prometheus-x", "n1", gpus=0, namespace="gpufleet-monitoring", labels=labels, volumes=volumes)
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "prometheus", "namespace": "gpufleet-monitoring"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        },
    }
    cluster.run().module("manifests", definitions=[deployment], scope="gpufleet.prometheus", wait=False)
    drain, teardown = cluster.run(check_mode=True), cluster.run(check_mode=True)
    drain.maintain()
    teardown.teardown()
    for run in (drain, teardown):
        assert next(iter(effects(run.plan()))) == ("lose_metrics", "gpufleet-monitoring/prometheus")


def test_a_run_that_is_refused_at_once_leaves_no_earlier_plan(cluster, check):
    status, __, plan = check("upgrade", "-i", "n1,", "--limit=n1")
    assert (status, plan["playbook"], plan["status"]) == (2, "upgrade", "failed")


def test_the_run_drains_the_nodes_and_evicts_the_pods_of_the_plan(cluster):
    cluster.provision(training=["n1", "n2", "n3"])
    cluster.add_pod("train", "n1")
    cluster.add_disruption_budget("guard", {"app": "train"}, allowed=1)
    cluster.hold("n2")
    predicted = cluster.run(check_mode=True, upgrade_evict=True)
    predicted.maintain(reboot=True)
    plan, done = predicted.plan(), cluster.run(upgrade_evict=True).maintain(reboot=True)
    assert [(turn["node"], turn["outcome"]) for turn in plan["maintenance"]] == [
        (node, result["outcome"]) for node, result in done.items()
    ]
    assert effects(plan) == {
        ("reboot", "n3"): [],
        ("reboot", "n1"): [],
        ("end_pods", "n1"): ["jobs/train"],
        ("use_budgets", "n1"): ["jobs/guard"],
    }
    assert not cluster.pod("train")


def test_a_taint_that_site_leaves_is_planned_by_upgrade(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("web", "n1", gpus=0)
    cluster.settings["pools"][0]["taints"] = ["team=ml:NoExecute"]
    site, upgrade = cluster.run(check_mode=True), cluster.run(check_mode=True)
    site.site()
    upgrade.upgrade()
    left, planned = site.plan(), upgrade.plan(playbook="upgrade")
    assert ([gap["name"] for gap in left["skipped"]], planned["skipped"]) == (["n1"], [])
    assert "taint team=ml:NoExecute" in changes(planned)["change", "labels and taints", "n1"]
    assert effects(planned)["end_pods", "n1"] == ["jobs/web"]


def test_a_busy_node_gets_no_driver_and_no_reboot_and_one_that_is_down_is_unknown(cluster):
    cluster.provision(training=["n1", "n2", "n3"])
    cluster.add_pod("train", "n2")
    cluster.set_ready("n3", False)
    cluster.settings["pools"][0]["driver"] = {"version": "580.178.04"}
    for machine in cluster.machines.values():
        machine.answers["driver survey"] = OLD_DRIVER
    run = cluster.run(check_mode=True, upgrade_max_unavailable=3)
    drivers = run.module("fleet_driver", pools=run.module("fleet_info")["pools"], state="prepared")
    run.roll_out(list(drivers["changes"]), builtin=True)
    plan = run.plan(playbook="upgrade")
    assert [name for __, kind, name in changes(plan) if kind == "driver"] == ["n1"]
    assert changes(plan)["change", "annotation gpufleet/driver", "n2"] == ["notes that 580.178.04 is due"]
    assert effects(plan) == {("reboot", "n1"): ["for the OS"]}
    assert [(gap["what"], gap["name"]) for gap in plan["unknown"]] == [("driver", "n3")]
    left = {turn["node"]: turn["left"] for turn in plan["maintenance"]}
    assert left == {"n1": [], "n2": ["driver 580.105.08 -> 580.178.04 (open)"]}


def test_site_names_the_changes_that_wait_for_upgrade(cluster):
    cluster.provision(training=["n1", "n2"])
    cluster.add_pod("train", "n1")
    cluster.hold("n2")
    cluster.settings["pools"][0] |= {"mig": {"layout": {"3g.40gb": 2}}, "driver": {"version": "580.178.04"}}
    for machine in cluster.machines.values():
        machine.answers |= {"plan": TO_TWO_SLICES, "driver survey": OLD_DRIVER}
    run = cluster.run(check_mode=True)
    pools = run.module("fleet_info")["pools"]
    run.module("fleet_driver", pools=pools, state="converged")
    run.roll_out(run.module("partition", pools=pools)["pending"], builtin=True)
    text = " ".join(" ".join(screen.lines(run.plan(), "plan.html")).split())
    layout, waits = "MIG layout: GPU 0: 3 x 1g.10gb + 1 x 3g.40gb -> 2 x 3g.40gb", "it waits for the upgrade playbook"
    assert f"n1: {layout} ({waits}, since it is busy with jobs/train" in text
    assert (f"n2: {layout} (" in text, f"n2: {layout} ({waits}" in text) == (True, False)
    assert f"n1, n2: driver 580.105.08 -> 580.178.04 (open) ({waits}" in text
    assert ([kind for __, kind, __ in changes(run.plan()) if kind == "MIG layout"], effects(run.plan())) == ([], {})


def test_the_profiles_that_vanish_and_the_disks_that_are_erased(cluster):
    cluster.provision(training=["n1"])
    cluster.settings["pools"][0] |= {
        "mig": {"layout": {"3g.40gb": 2}},
        "cache": {"path": "/mnt/cache", "erase": ["S1"]},
    }
    disks = {"changed": True, "mounted": False, "disks": ["S1", "S2"], "formatted": ["S1", "S2"], "erased": ["S1"]}
    cluster.machines["n1"].answers |= {"plan": TO_TWO_SLICES, "cache plan": disks}
    run = cluster.run(check_mode=True)
    pools = run.module("fleet_info")["pools"]
    run.maintain_node("n1", tasks=lambda node: run.module("partition", pools=pools, node=node))
    run.module("fleet_cache", pools=pools)
    assert changes(run.plan())["change", "MIG layout", "n1"] == ["GPU 0: 3 x 1g.10gb + 1 x 3g.40gb -> 2 x 3g.40gb"]
    assert effects(run.plan()) == {
        ("erase_disks", "n1"): ["S1"],
        ("format_disks", "n1"): ["S1", "S2"],
        ("remove_mig_profiles", "n1"): ["1g.10gb"],
    }


def test_teardown_plans_what_it_removes_and_destroys_only_what_is_confirmed(cluster):
    cluster.provision(training=["n1"])
    machine = cluster.machines["n1"]
    own = {"cache": "/mnt/cache", "cache_disks": ["S1"], "layout": True, "lost_profiles": ["1g.10gb"]}
    machine.answers["belongings"] = machine.answer("belongings", {}) | own
    careful, confirmed = cluster.run(check_mode=True), cluster.run(check_mode=True, teardown_confirm="training")
    careful.teardown()
    removed = confirmed.teardown()["removed"]
    assert effects(careful.plan()) == {("stop_plugin", "training"): []}
    assert {gap["what"] for gap in careful.plan()["skipped"]} == {"the MIG layout", "the cache at /mnt/cache"}
    assert changes(careful.plan())["change", "DaemonSet", "gpufleet-system/node-agent-training"] == [
        "the agent stays only on the nodes with something left to remove"
    ]
    assert len(confirmed.plan()["changes"]) == len(removed)
    assert effects(confirmed.plan()) == {
        ("erase_disks", "n1"): ["S1"],
        ("remove_mig_profiles", "n1"): ["1g.10gb"],
        ("cordon", "n1"): [],
        ("stop_plugin", "training"): [],
    }


def test_an_aks_pool_is_billed_when_it_is_made_grows_or_surges(cluster, tmp_path, monkeypatch):
    size = "Standard_NC48ads_A100_v4"

    def planned(count, **task):
        pools = [{"name": "gpu", "aks": {"vm_size": size, "count": count, "node_image": "latest"}}]
        cluster.settings["pools"] = pools
        run = cluster.run(check_mode=True)
        run.module("fleet_aks", **task)
        return effects(run.plan())

    with simulated_azure.attached(cluster, tmp_path / "azure", monkeypatch) as azure:
        assert planned(1, step="pools") == {("bill", "gpu"): [f"1 x {size}"]}
        cluster.run().module("fleet_aks", step="pools")
        cluster.run().site()
        assert (planned(1, step="pools"), planned(2, step="pools")) == ({}, {("bill", "gpu"): [f"2 x {size}"]})
        azure.control("publish-image")
        upgraded = planned(1, step="upgrade", pool="gpu", started=cluster.clock.now())
        assert (len(upgraded["reimage", "gpu"]), f"1 x {size} as surge" in upgraded["bill", "gpu"]) == (1, True)
