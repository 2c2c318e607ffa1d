"""Faults on different nodes and GPUs are staged together, since one run of verify judges them apart."""

import itertools
import json
import threading

import pytest

from lab.host import layout
from lab.host.system import wait_until
from tests.support import lab

QUICK = {"verify_probe": "none", "verify_settle": 8}


@pytest.fixture
def stage(ansible):
    """Returns the UUIDs of each node's GPUs by index."""
    broken = set()

    def stage(*faults):
        ansible.play("verify", verify_probe="none")
        uuids = {(row["node"], int(row["gpu"])): row["parent"] or row["uuid"] for row in ansible.report()["devices"]}
        for node, name, gpu in faults:
            broken.add(node)
            lab.ctl("fault", node, name, f"--gpu={gpu}")
        return uuids

    yield stage
    for node in broken:
        lab.ctl("heal", node)
    lab.kubectl("delete", "pods", "--namespace=jobs", "--all")
    ansible.play("verify", verify_probe="none", verify_settle=90)


def found(ansible):
    assert all(check["remedy"] for check in ansible.findings())
    return {(check["id"], check["status"], check["node"], check["device"]) for check in ansible.findings()}


@pytest.mark.slow
def test_faults_of_gpus_and_of_their_values(ansible, stage):
    names = ["xid", "xid-application", "ecc", "row-remapping", "thermal", "nvlink-down", "stray-process"]
    uuid = stage(
        *(("h100-1", name, gpu) for gpu, name in enumerate(names)),
        ("h100-2", "exporter-wrong", 1),
        ("h100-2", "exporter-impossible", 2),
        ("h100-2", "fabric-manager", 0),
        ("h100-2", "xid-nonfatal", 3),
        ("h100-2", "xid-reset", 4),
        ("h100-2", "xid-reboot", 5),
        ("h100-2", "sxid", 0),
        ("a100-1", "exporter-frozen", 0),
        ("a100-1", "container-gpus-lost", 0),
    )
    ansible.play("verify", ok=False, verify_save_evidence=True, verify_probe="none", verify_settle=14)
    assert found(ansible) == {
        ("gpu.xid", "fail", "h100-1", uuid["h100-1", 0]),
        ("gpu.ecc", "fail", "h100-1", uuid["h100-1", 2]),
        ("gpu.remapping", "fail", "h100-1", uuid["h100-1", 3]),
        ("gpu.thermal", "fail", "h100-1", uuid["h100-1", 4]),
        ("gpu.nvlink", "fail", "h100-1", uuid["h100-1", 5]),
        ("attribution.kubelet", "unknown", "h100-1", uuid["h100-1", 6]),
        ("monitoring.values", "fail", "h100-2", uuid["h100-2", 1]),
        ("monitoring.samples", "warn", "h100-2", uuid["h100-2", 2]),
        ("driver.fabric", "fail", "h100-2", None),
        ("gpu.xid", "warn", "h100-2", uuid["h100-2", 3]),
        ("gpu.xid", "fail", "h100-2", uuid["h100-2", 4]),
        ("gpu.xid", "fail", "h100-2", uuid["h100-2", 5]),
        ("gpu.xid", "fail", "h100-2", None),
        ("monitoring.frozen", "fail", "a100-1", None),
        ("driver.container", "fail", "a100-1", None),
    }
    assert [check["status"] for check in ansible.report()["checks"] if check["device"] == uuid["h100-1", 1]] == ["pass"]

    # The agent's own way into the plugin, with containerd 1 and 2.
    saved = json.loads((ansible.folder / "evidence.json").read_text())["nodes"]
    by_agent = {node["node"]["metadata"]["name"]: node["host"]["plugin_sees_gpus"] for node in saved}
    assert by_agent == {"h100-1": True, "h100-2": True, "a100-1": False}

    live = ansible.report()
    ansible.play("verify", ok=False, inventory="localhost,", verify_from_evidence=str(ansible.folder / "evidence.json"))
    assert ansible.report() == live
    assert "attribution.kubelet" in (ansible.folder / "verify.html").read_text()
    assert "<failure" in (ansible.folder / "verify.junit.xml").read_text()


@pytest.mark.slow
def test_faults_that_take_nvml_away(ansible, stage):
    uuid = stage(("h100-1", "gpu-lost", 3), ("h100-2", "nvml-hang", 5), ("a100-1", "driver-mismatch", 0))
    ansible.play("verify", ok=False, verify_nvml_timeout=3, **QUICK)
    assert found(ansible) == {
        ("gpu.responds", "fail", "h100-1", uuid["h100-1", 3]),
        ("gpu.responds", "fail", "h100-2", uuid["h100-2", 5]),
        ("driver.mismatch", "fail", "a100-1", None),
    }
    assert [row["attribution"] for row in ansible.report()["devices"] if row["node"] == "h100-1"] == ["idle"] * 3 + [
        "unknown"
    ] + ["idle"] * 4
    (lost,) = (check for check in ansible.findings() if check["node"] == "h100-1")
    assert "00000000:42:00.0 has reported XID 79" in lost["message"]


@pytest.mark.slow
def test_a_change_answers_only_for_the_xids_since_it_began(ansible, stage):
    def maintain(task, ok=True):
        tasks = ansible.file("tasks.yml", [{**task, "delegate_to": "localhost"}])
        return ansible.play(
            "maintain",
            ok=ok,
            only_nodes="h100-1",
            maintenance_tasks=str(tasks),
            rollout_timeout=45,
            verify_probe="none",
        ).text

    stage(("h100-1", "xid", 0))
    assert "has reported XID 119" in maintain({"command": "true"})
    assert lab.cordoned() == []
    ansible.play("verify", ok=False, only_nodes="h100-1", **QUICK)
    assert [check["id"] for check in ansible.findings("fail")] == ["gpu.xid"]
    try:
        assert "does not pass gpu.xid" in maintain({"command": f"{lab.CHECKOUT}/lab/ctl fault h100-1 xid"}, ok=False)
    finally:
        lab.ctl("heal", "h100-1")
        maintain({"command": "true"})


@pytest.mark.slow
def test_a_pod_that_takes_gpus_without_asking_and_a_node_that_is_cut_off(ansible, stage):
    uuid = stage()
    lab.start_job("thief", "h100-2", gpus=0)
    lab.ctl("fault", "h100-1", "kubelet-down")
    try:
        ansible.play("verify", ok=False, **QUICK)
    finally:
        lab.ctl("heal", "h100-1")
    assert found(ansible) == {
        ("attribution.kubelet", "fail", "h100-2", uuid["h100-2", 0]),
        ("node.reachable", "unknown", "h100-1", None),
    }
    assert "jobs/thief runs on GPU 0" in ansible.findings("fail")[0]["message"]


@pytest.mark.slow
def test_the_wrong_id_type_and_a_process_on_another_gpu(ansible):
    spec = lab.job_spec("h100-2")
    spec["containers"][0]["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    lab.start_job("wanderer", "h100-2", containers=spec["containers"])
    lab.start_job("trainer", "h100-1")
    lab.set_exporter_env("training", "DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE=device-name")
    try:
        ansible.play("verify", ok=False, only_pools="training", **QUICK)
    finally:
        lab.set_exporter_env("training", "DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE-")
    remedies = {(check["id"], check["node"]): check["remedy"] for check in ansible.findings()}
    assert "ID_TYPE=uid" in remedies["attribution.exporter", "h100-1"]
    assert "was given another device" in remedies["attribution.kubelet", "h100-2"]


@pytest.fixture
def auditor():
    lab.kubectl("apply", "--filename", lab.CHECKOUT / "extensions/auditor.yml")
    server = json.loads(layout.KUBECONFIG.read_text())["clusters"][0]["cluster"]["server"]
    token = lab.kubectl("create", "token", "gpufleet-auditor").strip()
    yield {
        "inventory": "localhost,",
        "env": {
            "K8S_AUTH_HOST": server,
            "K8S_AUTH_API_KEY": token,
            "K8S_AUTH_SSL_CA_CERT": str(layout.RUN / "pki/ca.crt"),
        },
    }
    lab.kubectl("delete", "--filename", lab.CHECKOUT / "extensions/auditor.yml")


def test_the_auditors_token_passes_a_healthy_cluster_and_names_what_it_lacks(ansible, auditor):
    lab.start_job("trainer", "h100-1")
    output = ansible.play("verify", **auditor)
    assert ansible.report()["status"] == "pass"
    assert ansible.report()["checks"][0]["id"] == "node.access"
    assert "may not use pods/exec" in output.text
    assert "may not create a pod" in output.text
    assert [(row["pods"], row["attribution"]) for row in ansible.report()["devices"] if row["pods"]] == [
        (["jobs/trainer"], "consistent")
    ]

    def drop_rule(index):
        lab.kubectl(
            "patch",
            "clusterrole/gpufleet-auditor",
            "--type=json",
            "--patch",
            json.dumps([{"op": "remove", "path": f"/rules/{index}"}]),
        )

    drop_rule("1/resources/0")
    ansible.play("verify", **auditor)
    assert [row["pods"] for row in ansible.report()["devices"] if row["pods"]] == [["jobs/trainer"]]
    drop_rule(1)
    assert "UNKNOWN node.access" in ansible.play("verify", ok=False, **auditor).text
    drop_rule(0)
    assert "may not list nodes" in ansible.play("verify", ok=False, **auditor).text


def their_prometheus(jobs):
    """As a ServiceMonitor does it: each target has the labels of the exporter's pod."""
    exporters = lab.get("pods", "--namespace=gpufleet-system", "--selector=app.kubernetes.io/name=gpu-exporter")[
        "items"
    ]
    pods = {pod["spec"]["nodeName"]: pod for pod in exporters}

    def job(number, node, with_labels):
        labels = {"pod": pods[node]["metadata"]["name"], "namespace": "gpufleet-system"} if with_labels else {}
        return {
            "job_name": f"job{number}",
            "static_configs": [{"targets": [f"{pods[node]['status']['podIP']}:9400"], "labels": labels}],
        }

    config = json.dumps(
        {
            "global": {"scrape_interval": "2s"},
            "scrape_configs": [job(number, *entry) for number, entry in enumerate(jobs)],
        }
    )
    container = {
        "name": "prometheus",
        "image": "lab.invalid/prometheus:1",
        "args": ["--config.file=/config/prometheus.yml", "--storage.tsdb.path=/dev/shm"],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    }
    metadata = {"name": "their-prometheus", "namespace": "jobs"}
    lab.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"prometheus.yml": config}},
        lab.workload(
            "Deployment",
            "theirs",
            {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": metadata["name"]}}]},
        ),
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": {"app": "theirs"}, "ports": [{"port": 80, "targetPort": 9090}]},
        },
    )
    path = "/api/v1/namespaces/jobs/services/their-prometheus:80/proxy/api/v1/query?query=count(up==1)"
    wait_until(lambda: f'"{len(jobs)}"' in lab.kubectl("get", "--raw", path, ok=None), "their Prometheus to scrape")


@pytest.mark.slow
def test_anothers_prometheus_is_found_and_its_faults_are_named(ansible, auditor):
    lab.start_job("trainer", "h100-1")
    their_prometheus([("h100-1", True), ("h100-2", False), ("h100-2", False)])
    lab.kubectl("delete", "service", "prometheus", "--namespace=gpufleet-monitoring")
    try:
        ansible.play("verify", ok=False, verify_settle=3, **auditor)
    finally:
        lab.kubectl("delete", "service", "their-prometheus", "--namespace=jobs")
        ansible.play("site", "--tags=prometheus")
    messages = {(check["id"], check["node"]): check["message"] for check in ansible.findings()}
    assert sorted(messages) == [
        ("monitoring.target", "a100-1"),
        ("monitoring.target", "h100-2"),
        ("node.objects", None),
    ]
    assert messages["node.objects", None] == "the Service gpufleet-monitoring/prometheus was removed"
    assert [row["attribution"] for row in ansible.report()["devices"] if row["pods"] == ["jobs/trainer"]] == [
        "consistent"
    ]
    assert "2 times" in messages["monitoring.target", "h100-2"]


@pytest.mark.slow
def test_twenty_runs_with_pods_coming_and_going_give_no_failure(ansible):
    stop = threading.Event()

    def churn():
        for number, node, seconds in zip(
            itertools.count(), itertools.cycle(lab.GPU_NODES), itertools.cycle([2, 5, 9, 14, 30])
        ):
            spec = lab.job_spec(node, restartPolicy="Never")
            spec["containers"][0]["command"] = [*lab.LOAD[:-1], str(seconds)]
            lab.apply(
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": {"name": f"job{number}", "namespace": "jobs"},
                    "spec": spec,
                }
            )
            # Some are deleted while they run, some once they have ended, and some stay.
            lab.kubectl(
                "delete",
                "--namespace=jobs",
                f"pod/job{number - number % 2 * 6 - 3}",
                "--ignore-not-found",
                "--wait=false",
            )
            if stop.wait(1.5):
                return

    thread = threading.Thread(target=churn)
    thread.start()
    held = 0
    try:
        for _ in range(20):
            ansible.play("verify")
            assert ansible.report()["status"] == "pass"
            held += sum(row["attribution"] == "exact" for row in ansible.report()["devices"])
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
    assert held >= 20
