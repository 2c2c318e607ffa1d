from datetime import datetime

from tests.support import lab


def statuses(ansible, node):
    return {check["id"]: check["status"] for check in ansible.report()["checks"] if check["node"] == node}


def pod_on(node, app):
    (pod,) = lab.get(
        "pods",
        "--namespace=gpufleet-system",
        f"--selector=app.kubernetes.io/name={app}",
        f"--field-selector=spec.nodeName={node}",
    )["items"]
    return pod


def test_the_plugin_does_not_wait_for_an_agent_that_has_no_python():
    (waited,) = [
        entry["state"]["terminated"]
        for entry in pod_on("minimal-1", "device-plugin")["status"]["initContainerStatuses"]
    ]
    # It would give up after 180 s.
    assert (
        datetime.fromisoformat(waited["finishedAt"]) - datetime.fromisoformat(waited["startedAt"])
    ).total_seconds() < 170
    lab.await_allocatable("minimal-1", 2)


def test_jobs_are_attributed_and_what_was_not_read_is_skipped(ansible):
    lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs"}})
    lab.start_job("on-minimal", "minimal-1")
    output = ansible.play("site", verify_probe="node").text
    assert "Pool minimal runs without the node agent on minimal-1, since Python 3.9 or later is missing" in output
    assert "Pool burst has no node now" in output
    assert "No NVIDIA container runtime" not in output
    assert [(check["id"], check["pool"], check["status"]) for check in ansible.findings()] == [
        ("node.pool", "burst", "warn")
    ]

    on_gke = statuses(ansible, "gke-1")
    followed = (
        "driver.nvml",
        "gpu.model",
        "attribution.kubelet",
        "attribution.exporter",
        "attribution.prometheus",
        "attribution.probe",
    )
    assert {name: on_gke.get(name) for name in followed} == dict.fromkeys(followed, "pass")
    on_minimal = statuses(ansible, "minimal-1")
    assert (on_minimal["driver.nvml"], on_minimal["plugin.allocatable"], on_minimal["attribution.prometheus"]) == (
        "skipped",
        "pass",
        "pass",
    )
    lab.kubectl("delete", "--namespace=jobs", "pod/on-minimal")


def test_teardown_leaves_nothing_behind(ansible):
    output = ansible.play("teardown").text
    assert "keeps" not in output
    assert "gpufleet" not in lab.kubectl("get", "namespaces,nodes", "--output=json")
