import json

import pytest

from lab.host.system import wait_until
from tests.support import lab

UP_TO_EXPORTER = "--tags=node_pools,device_plugin,exporter"


def of_pool(pool, kinds="daemonsets,configmaps,pods"):
    items = lab.get(kinds, "--namespace=gpufleet-system", f"--selector=gpufleet/pool={pool}")["items"]
    return {item["metadata"]["name"]: (item["metadata"]["uid"], item["metadata"].get("generation")) for item in items}


def plugin_pods():
    pods = lab.get("pods", "--namespace=gpufleet-system", "--selector=app.kubernetes.io/name=device-plugin")["items"]
    return {pod["spec"]["nodeName"]: pod["metadata"]["uid"] for pod in pods}


@pytest.mark.slow
def test_a_run_limited_to_one_pool_leaves_the_other_alone(ansible):
    training, inference = of_pool("training"), of_pool("inference")
    monitoring = {"interval": 2, "extra_counters": [{"name": "DCGM_FI_DEV_MEM_CLOCK", "help": 'a "clock", in MHz'}]}
    before = lab.writes()
    ansible.play("site", only_pools="inference", monitoring=monitoring, verify_probe="none")
    assert of_pool("training") == training
    assert not [write for write in lab.writes()[len(before) :] if "training" in write or "h100" in write]
    assert of_pool("inference") != inference
    assert {check["pool"] for check in ansible.report()["checks"]} == {"inference", None}
    ansible.play("site", "--tags=exporter")


@pytest.mark.slow
def test_nodes_with_another_kubelet_root_or_runtime_get_their_own_daemonsets(ansible):
    lab.ctl("fault", "h100-2", "kubelet-root")
    lab.ctl("fault", "a100-1", "aks-runtime")
    try:
        lab.await_allocatable("h100-2", 8)
        lab.start_job("trainer", "h100-2")
        ansible.play("verify", ok=False, only_nodes="h100-2", verify_probe="none", verify_settle=15)
        assert [check["id"] for check in ansible.findings()] == ["attribution.exporter"]
        assert "socket is in /var/lib/k0s/kubelet/pod-resources" in ansible.findings()[0]["remedy"]

        ansible.play("site", verify_probe="node")
        exporters = lab.get("pods", "--namespace=gpufleet-system", "--selector=app.kubernetes.io/name=gpu-exporter")[
            "items"
        ]
        assert {
            pod["spec"]["nodeName"]: (
                pod["spec"]["volumes"][0]["hostPath"]["path"],
                pod["spec"].get("runtimeClassName"),
            )
            for pod in exporters
        } == {
            "h100-1": ("/var/lib/kubelet/pod-resources", "nvidia"),
            "h100-2": ("/var/lib/k0s/kubelet/pod-resources", "nvidia"),
            "a100-1": ("/var/lib/kubelet/pod-resources", None),
        }
        assert "changed=0" in ansible.play("site", UP_TO_EXPORTER).text
    finally:
        lab.ctl("heal", "h100-2")
        lab.ctl("heal", "a100-1")
        ansible.play("site", verify_probe="none")
    assert len(of_pool("training", "daemonsets")) == 3


@pytest.mark.slow
def test_another_owners_exporter_is_used_and_never_doubled(ansible):
    ansible.play("site", "--tags=exporter", pools=lab.pools(inference={"owners": {"exporter": "external"}}))
    container = {
        "name": "theirs",
        "image": "lab.invalid/dcgm-exporter:1",
        "env": [
            {"name": "DCGM_EXPORTER_KUBERNETES", "value": "true"},
            {"name": "DCGM_EXPORTER_LISTEN", "value": ":9500"},
        ],
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "kubelet", "mountPath": "/var/lib/kubelet/pod-resources"}],
    }
    volumes = [{"name": "kubelet", "hostPath": {"path": "/var/lib/kubelet/pod-resources"}}]
    lab.apply(lab.workload("DaemonSet", "theirs", lab.job_spec("a100-1", containers=[container], volumes=volumes)))
    # The tests' own description has the namespace scraped, which gives Prometheus a role there anyway.
    unscraped = {"interval": 2}
    try:
        ansible.play("site", only_pools="inference", monitoring=unscraped)
        assert "gpu-exporter-inference" not in of_pool("inference", "daemonsets")
        assert lab.get("roles", "--namespace=jobs")["items"]
        assert [check["status"] for check in ansible.report()["checks"] if check["id"] == "attribution.probe"] == [
            "pass"
        ]
        refusal = ansible.play("site", ok=False, pools=lab.pools(inference={"owners": {"exporter": "gpufleet"}}))
        assert "jobs/theirs already runs the exporter" in refusal.text
    finally:
        lab.kubectl("delete", "--namespace=jobs", "daemonset/theirs", "--cascade=foreground")
        ansible.play("site", verify_probe="none", monitoring=unscraped)
        roles_left = lab.get("roles", "--namespace=jobs")["items"]
        ansible.play("site", "--tags=prometheus")
    assert not roles_left


@pytest.mark.slow
def test_a_noexecute_taint_waits_for_upgrade_and_a_sick_gpu_keeps_its_plugin(ansible):
    taints = ["nvidia.com/gpu=present:NoSchedule", "reserved=yes:NoExecute"]
    pools = lab.pools(inference={"taints": taints})
    lab.start_job("server", "a100-1")
    lab.ctl("fault", "a100-1", "xid")
    # NVIDIA's plugin watches only one slice of each GPU.
    lab.await_allocatable("a100-1", 13)
    plugins = plugin_pods()
    try:
        output = ansible.play("site", UP_TO_EXPORTER, pools=pools)
        assert "cannot be scheduled again after a restart: jobs/server" in output.text
        assert "so it waits for the upgrade playbook" in output.text
        assert "stays outdated on a100-1 (the plugin reports a GPU as unhealthy)" in output.text
        assert plugin_pods() == plugins
        assert lab.get("pod", "server", "--namespace=jobs")["status"]["phase"] == "Running"
    finally:
        lab.ctl("heal", "a100-1")
    ansible.play("upgrade", pools=pools, upgrade_evict="true", verify_probe="none")
    assert "reserved" in json.dumps(lab.get("node", "a100-1")["spec"]["taints"])
    assert not lab.get("pods", "--namespace=jobs")["items"]

    plugins = plugin_pods()
    lab.kubectl("cordon", "a100-1")
    ansible.play("site", UP_TO_EXPORTER)
    assert [node for node in plugins if plugin_pods()[node] != plugins[node]] == ["a100-1"]
    assert lab.cordoned() == ["a100-1"]
    lab.kubectl("uncordon", "a100-1")


@pytest.mark.slow
def test_a_dead_node_does_not_stop_the_rest(ansible):
    lab.ctl("fault", "h100-2", "kubelet-down")
    try:
        lab.kubectl("wait", "--for=condition=Ready=Unknown", "node/h100-2", "--timeout=90s")
        ansible.play(
            "site",
            ok=False,
            monitoring={"interval": 2, "extra_counters": ["DCGM_FI_DEV_ENC_UTIL"]},
            verify_probe="none",
            rollout_timeout=90,
        )
        assert [(check["id"], check["node"]) for check in ansible.findings()] == [("node.ready", "h100-2")]
    finally:
        lab.ctl("heal", "h100-2")
        lab.kubectl("wait", "--for=condition=Ready", "node/h100-2", "--timeout=90s")
        ansible.play("site", verify_probe="none")


@pytest.fixture
def default_storage():
    lab.ctl("shell", "system-1", "install", "-d", "-m", "777", "/srv/prometheus")
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    volume = {
        "storageClassName": "local",
        "capacity": {"storage": "50Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/srv/prometheus"},
    }
    lab.apply(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "local", "annotations": default},
            "provisioner": "none",
        },
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "local"}, "spec": volume},
    )
    yield
    lab.kubectl("delete", "storageclass", "local")


@pytest.mark.slow
def test_prometheus_keeps_35_days_on_a_default_storage_class(ansible, default_storage):
    ansible.play("site", "--tags=prometheus")
    flags = lab.kubectl(
        "get", "--raw", "/api/v1/namespaces/gpufleet-monitoring/services/prometheus:http/proxy/api/v1/status/flags"
    )
    assert json.loads(flags)["data"]["storage.tsdb.retention.time"] == "5w"
    wait_until(lambda: "wal" in lab.ctl("shell", "system-1", "ls", "/srv/prometheus"), "Prometheus to write")


@pytest.mark.slow
def test_teardown_of_one_pool_leaves_the_other(ansible):
    training = of_pool("training")
    assert "is set but empty" in ansible.play("teardown", ok=False, only_pools="").text
    ansible.play("teardown", only_pools="inference", teardown_confirm="inference", pools=lab.pools()[:1])
    assert (of_pool("inference"), of_pool("training")) == ({}, training)
    assert "gpufleet/" not in json.dumps(lab.get("node", "a100-1")["metadata"])
    ansible.play("site", verify_probe="none")
