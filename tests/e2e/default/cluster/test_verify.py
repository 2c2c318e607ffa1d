import json
import urllib.parse

import pytest

from tests.support import lab


def query(promql):
    path = "/api/v1/namespaces/gpufleet-monitoring/services/prometheus:http/proxy/api/v1/query?"
    return json.loads(lab.kubectl("get", "--raw", path + urllib.parse.urlencode({"query": promql})))["data"]["result"]


@pytest.mark.slow
def test_probes_are_followed_into_prometheus_and_removed(ansible):
    ansible.play("verify", verify_probe="node")
    probes = [check for check in ansible.report()["checks"] if check["id"] == "attribution.probe"]
    assert [(check["node"], check["status"]) for check in probes] == [(node, "pass") for node in lab.GPU_NODES]
    assert all("load under its name" in check["message"] for check in probes)
    assert not lab.get("pods,priorityclasses", "--all-namespaces", "--selector=app.kubernetes.io/name=probe")["items"]


@pytest.mark.slow
def test_a_probe_that_cannot_start_is_unknown_and_removed(ansible):
    ansible.play(
        "verify",
        ok=False,
        only_pools="inference",
        images=lab.images(load="lab.invalid/absent:1"),
        verify_probe_timeout=8,
    )
    assert [(check["id"], check["status"]) for check in ansible.findings()] == [("attribution.probe", "unknown")]
    assert not lab.get("pods,priorityclasses", "--all-namespaces", "--selector=app.kubernetes.io/name=probe")["items"]


@pytest.mark.slow
def test_an_exporter_without_the_pod_resources_mount_is_caught(ansible):
    lab.start_job("trainer", "h100-1")
    patch = [{"op": "remove", "path": "/spec/template/spec/containers/0/volumeMounts/0"}]
    lab.kubectl(
        "patch",
        "--namespace=gpufleet-system",
        "daemonset/gpu-exporter-training",
        "--type=json",
        "--patch",
        json.dumps(patch),
    )
    lab.kubectl("rollout", "status", "--namespace=gpufleet-system", "daemonset/gpu-exporter-training")
    output = ansible.play("verify", ok=False, verify_probe="none", verify_settle=12)
    finding, drift = sorted(ansible.findings(), key=lambda check: check["id"])
    assert (drift["id"], "volumeMounts[pod-resources] was removed" in drift["message"]) == ("node.objects", True)
    (row,) = [row for row in ansible.report()["devices"] if row["pods"]]
    assert (finding["id"], finding["status"], finding["node"], finding["device"]) == (
        "attribution.exporter",
        "fail",
        "h100-1",
        row["uuid"],
    )
    assert (row["pods"], row["attribution"]) == (["jobs/trainer"], "missing")
    assert "to jobs/trainer, but the exporter names no pod" in output.text

    ansible.play("site", verify_probe="none")
    assert [row["attribution"] for row in ansible.report()["devices"] if row["pods"]] == ["exact"]
