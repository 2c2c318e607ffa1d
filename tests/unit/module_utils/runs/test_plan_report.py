import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import object_predictions, predictions
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import documents
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.plan_report import document, screen, wording

from tests.support.plans import HEADING, NO_LIMITS, everything, plan, step, turn

PAGE = "reports/plan.html"


def test_nothing_to_change_is_one_line():
    assert screen.lines(plan([]), PAGE) == ["Plan for site on prod: nothing will change."]


def test_a_plan_that_is_not_whole_never_just_says_that_nothing_will_change():
    assert screen.lines(plan([], limits={**NO_LIMITS, "tags": ["mig"], "pools": ["a"]}), PAGE) == [
        "Partial plan for site on prod (only pools a; only tags mig): nothing will change."
    ]
    assert screen.lines(plan([], has_ended=False), PAGE)[:2] == [
        "INCOMPLETE plan for site on prod: no change found so far.",
        wording.FAILED,
    ]
    assert "Cannot be known yet:" in screen.lines(plan([predictions.unknown("driver", "n1", "it is down")]), PAGE)


def test_a_task_that_does_not_describe_its_change_is_listed_by_name():
    record = document.record_of("Paint it", {"changed": True, "predictions": [predictions.unknown("a", "b", "c")]})
    (change,) = document.build(HEADING, [record], has_ended=True)["changes"]
    assert (change["kind"], change["name"]) == (document.UNDESCRIBED, "Paint it")


def test_the_screen_of_an_upgrade():
    found = []
    for node in ("n2", "n1", "n3"):
        driver = predictions.on_node("driver", node, ["driver 580 -> 595"])
        found += predictions.in_turn([driver, predictions.disruption("reboot", node)])
    found += [*turn("n2"), *turn("n1", pods=["web/a", "web/b"], budgets=["web/guard"])]
    found += [step("n3", "claimed", "skipped", reason="it is busy with ml/train")]
    found += [predictions.until_upgrade("a label or taint", "n1", "it will end pods")]
    assert screen.lines(plan(found, playbook="upgrade"), PAGE) == [
        "Plan for upgrade on prod: 0 to add, 2 to change, 0 to remove, 2 nodes to drain.",
        "",
        "Will change:",
        "  ~ driver on n2, n1: driver 580 -> 595",
        "",
        "Will disrupt:",
        "  Nodes will be cordoned and drained in this order, at most 5% at a time: n2, n1",
        "  Nodes will reboot (2): n2, n1",
        "  Pods will be evicted (2): web/a, web/b",
        "  Disruption budgets will be used (1): web/guard",
        "",
        "Will be left as it is:",
        "  n3: driver 580 -> 595 (it is busy with ml/train)",
        "",
        "The full plan: reports/plan.html",
    ]


def test_a_node_that_resumes_after_its_change_does_not_run_the_tasks_again():
    resumed = [step("n1", "claimed"), step("n1", "verified"), step("n1", "released", "done")]
    made = plan([*resumed, *turn("n2")], maintenance_tasks="/srv/firmware.yml")
    assert [(change["name"], change["details"]) for change in made["changes"]] == [("n2", ["/srv/firmware.yml"])]


def test_what_two_tasks_predict_is_counted_once():
    quota = [predictions.change("change", "cluster", "ResourceQuota", "ml/q", [field]) for field in ("a", "b")]
    assert [change["details"] for change in plan(quota)["changes"]] == [["a", "b"]]


def test_the_worst_plan_of_a_thousand_nodes_is_bounded_and_its_file_is_whole():
    made = everything(1000)
    summary = screen.summary(made, "plan.json", PAGE)
    assert len(summary["lines"]) <= 65
    assert max(map(len, summary["lines"])) <= screen.WIDTH
    assert len(json.dumps(summary)) < 10_000
    assert (len(made["changes"]), len(made["maintenance"])) == (6000, 2000)
    # Each effect keeps its line, and no row loses the count of what it leaves out.
    rows = [line for line in summary["lines"] if line.strip().startswith(tuple(wording.EFFECTS.values()))]
    assert len(rows) == len(wording.EFFECTS)
    assert [row for row in rows if not row.endswith(" more")] == []


def test_the_screen_prints_no_control_character():
    lines = screen.lines(everything(1, "a\x1b[2J\nb"), PAGE)
    assert [line for line in lines if not line.isprintable()] == []


@pytest.mark.parametrize(
    ("name", "volume", "is_lost"),
    [
        ("prometheus-2", "emptyDir", True),
        ("prometheus", "persistentVolumeClaim", False),
        ("grafana", "emptyDir", False),
    ],
)
def test_only_a_prometheus_without_a_volume_loses_metrics_when_it_restarts_or_goes(name, volume, is_lost):
    def deployment(image):
        metadata = {"name": name, "namespace": "gpufleet-monitoring", "labels": {"app.kubernetes.io/name": name}}
        spec = {"containers": [{"image": image}], "volumes": [{"name": "data", volume: {}}]}
        return {"kind": "Deployment", "metadata": metadata, "spec": {"template": {"metadata": metadata, "spec": spec}}}

    old = deployment("old")
    row = f"  Prometheus has no volume, and will lose all its metrics and usage history (1): gpufleet-monitoring/{name}"
    for found in (object_predictions.of_write(old, deployment("new")), apply.predict([], [old])):
        assert (row in screen.lines(plan(found), PAGE)) == is_lost
    assert plan(object_predictions.of_write(old, {**old, "spec": {**old["spec"], "replicas": 1}}))["disruptions"] == []


def test_a_secret_is_named_with_its_keys_and_never_its_values():
    def secret(value):
        return {"kind": "Secret", "metadata": {"name": "s", "namespace": "n"}, "data": {"token": value}}

    found = [object_predictions.of_write(before, secret("bmV3")) for before in (None, secret("b2xk"))]
    assert [change["details"] for (change,) in found] == [[], ["data.token"]]


@pytest.mark.parametrize(
    ("scope", "exists", "is_shown"),
    [("gpufleet.grafana", False, False), ("gpufleet.grafana", True, True), ("mine", False, True)],
)
def test_only_a_wholly_new_large_file_of_ours_is_abridged(scope, exists, is_shown):
    def config_map(end):
        data = {"large": "line\n" * 2000 + end, "small": "kept"}
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data}
        return documents.prepare(item, scope)[0]

    after = documents.diff_of(config_map("old") if exists else None, config_map("needle"))["after"]
    assert ("needle" in after, "10,006 characters" in after, "kept" in after) == (is_shown, not is_shown, True)


def test_kinds_that_hold_data_are_the_last_to_be_folded():
    kinds = [*(f"Kind{number}" for number in range(20)), "Namespace", "PersistentVolumeClaim"]
    lines = screen.lines(plan([predictions.change("remove", "cluster", kind, "ours") for kind in kinds]), PAGE)
    assert lines[3:6] == ["  - Namespace ours", "  - PersistentVolumeClaim ours", "  - Kind0 ours"]


def test_disks_that_will_be_erased_get_more_than_one_line():
    serials = {f"gpu-node-{number}": f"nvme-SAMSUNG_MZQL23T8HCLS-00A07_S64HNE0R80000{number}" for number in range(3)}
    found = [predictions.disruption("erase_disks", node, [serial]) for node, serial in serials.items()]
    text = "\n".join(screen.lines(plan(found), PAGE))
    assert [node for node, serial in serials.items() if f"{serial} on {node}" not in text] == []


def test_a_lone_reason_keeps_its_end():
    reason = f"it is busy with {'ml/a-long-name, ' * 15}and more. Evict them with gpufleet_upgrade_evict"
    assert "gpufleet_upgrade_evict)" in screen.lines(plan([step("n1", "claimed", "skipped", reason=reason)]), PAGE)[-3]
