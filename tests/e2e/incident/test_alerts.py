"""From a fault on a node, through the real Prometheus and Alertmanager, to a webhook. Each test builds on the last."""

import json

import pytest

from lab.host.system import wait_until
from tests.support import lab

HOOK = """import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode().strip(), flush=True)
        self.send_response(200)
        self.end_headers()
    def log_message(self, *_): pass
http.server.HTTPServer(("", 8080), Hook).serve_forever()
"""
URL = "http://hook.default.svc:8080/marker"
QUIET = {**lab.description_of("incident"), "monitoring": {"interval": 2}, "verify_alerts": "check"}
PAGING = {**QUIET, "monitoring": {"interval": 2, "receivers": [{"type": "webhook", "secret": "hook"}]}}


@pytest.fixture(scope="module", autouse=True)
def shape():
    with lab.running("incident"):
        container = {"name": "hook", "image": lab.images()["load"], "command": ["python3", "-c", HOOK]}
        spec = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": "gpu-1"}}
        lab.apply(lab.workload("Deployment", "hook", spec | {"tolerations": [{"operator": "Exists"}]}, "default"))
        lab.kubectl("expose", "deployment/hook", "--port=8080")
        lab.kubectl("create", "namespace", "jobs")
        yield


@pytest.fixture
def fleet(tmp_path):
    return lab.Ansible(tmp_path, PAGING)


def messages(name):
    received = map(json.loads, lab.kubectl("logs", "deployment/hook").splitlines())
    return [message for message in received if any(entry["labels"]["alertname"] == name for entry in message["alerts"])]


def ours(promql):
    return lab.query(promql, "gpufleet-monitoring")


def statuses(fleet):
    checks = fleet.report()["checks"]
    return {
        check["id"]: check["status"] for check in checks if check["id"] in ("monitoring.alerts", "monitoring.delivery")
    }


def test_with_no_receiver_verify_warns(fleet):
    fleet.play("site", **QUIET)
    assert [(check["id"], check["status"]) for check in fleet.findings()] == [("monitoring.alerts", "warn")]


def test_a_missing_secret_or_key_is_refused_before_any_write(fleet):
    before = lab.writes()
    assert "has no Secret hook. Create it with the key url" in fleet.play("site", ok=False).text
    assert lab.writes() == before
    lab.kubectl("create", "secret", "generic", "hook", "--namespace=gpufleet-monitoring", f"--from-literal=uri={URL}")
    assert "has nothing under url. Its keys are: uri" in fleet.play("site", ok=False).text
    lab.kubectl("delete", "secret/hook", "--namespace=gpufleet-monitoring")


def test_site_runs_alertmanager_and_a_test_alert_arrives(fleet):
    lab.kubectl("create", "secret", "generic", "hook", "--namespace=gpufleet-monitoring", f"--from-literal=url={URL}")
    output = fleet.play("site", "--diff", "-vv", verify_alerts="send").raw
    assert statuses(fleet) == {"monitoring.alerts": "pass", "monitoring.delivery": "pass"}
    assert (messages("GpuTestAlert")[0]["status"], "/marker" in output) == ("firing", False)
    assert "changed=0" in fleet.play("site").text


def test_an_xid_is_one_message_and_the_same_xid_in_a_maintenance_is_none(fleet):
    lab.start_job("trainer", "gpu-1", gpus=2)
    over = fleet.folder / "over"
    waiting = {"ansible.builtin.wait_for": {"path": str(over), "timeout": 600}, "delegate_to": "localhost"}
    options = {"maintenance_tasks": str(fleet.file("tasks.yml", [waiting])), "maintenance_pause_clients": False}
    maintenance = fleet.start("maintain", only_nodes="gpu-2", rollout_timeout=5, **options)
    try:
        wait_until(lambda: '\\"changing\\"' in lab.kubectl("get", "node/gpu-2", "--output=json"), "the maintenance")
        for node in ("gpu-2", "gpu-1"):
            lab.ctl("fault", node, "xid", "--gpu", 1)
        wait_until(lambda: messages("GpuFatalXid"), "the message", 300, 2)
    finally:
        over.touch()
        lab.finish(maintenance, ok=None)

    (message,) = messages("GpuFatalXid")
    (alert,) = message["alerts"]
    assert alert["annotations"]["description"] == (
        "GPU 1 of gpu-1 has reported XID 119. "
        "To repair and test the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes=gpu-1"
    )
    assert alert["annotations"]["pods"] == "On this GPU in the last 5 minutes: jobs/trainer"
    assert sorted(row["node"] for row in ours("gpufleet:gpu:xid == 119")) == ["gpu-1", "gpu-2"]
    assert [row["node"] for row in ours("ALERTS")] == ["gpu-1"]


def test_a_quarantine_ends_the_alert(fleet):
    fleet.play("quarantine", only_nodes="gpu-1")
    wait_until(lambda: not ours("ALERTS"), "the alert to end")


def test_an_alertmanager_that_is_down_fails_and_one_that_is_not_wanted_goes(fleet):
    lab.kubectl("scale", "--namespace=gpufleet-monitoring", "deployment/alertmanager", "--replicas=0")
    wait_until(lambda: ours('up{job="gpufleet-alertmanager"} == 0'), "Prometheus to miss it")
    fleet.play("verify", ok=False, verify_settle=0, verify_alerts="send")
    assert statuses(fleet) == {"monitoring.alerts": "fail", "monitoring.delivery": "fail"}
    fleet.play("site", "--tags=prometheus", **QUIET)
    assert "alertmanager" not in lab.kubectl(
        "get", "--namespace=gpufleet-monitoring", "deployments,services,configmaps"
    )
