import pytest

from tests.support import lab

SYSTEM = {"kubernetes.io/hostname": "system-1"}


def marks(name="system-1"):
    node = lab.get("node", name)
    return node["metadata"]["labels"], node["spec"].get("taints", []), node["metadata"]["annotations"]


def test_node_pool_keeps_other_owners_keys_and_gives_back_what_it_replaced(ansible):
    lab.kubectl("label", "node", "system-1", "owner=them", "team=theirs")
    lab.kubectl("taint", "node", "system-1", "theirs=1:PreferNoSchedule")
    found = marks()
    pool = {
        "name": "extra",
        "selector": SYSTEM,
        "labels": {"team": "ours", "size": 2},
        "taints": [{"key": "a", "effect": "NoSchedule"}],
        "take_over": True,
    }
    predicted = ansible.module("node_pool", pool, "--check", "--diff")
    assert predicted["diff"]["after"]["system-1"]["labels"] == {"gpufleet/pool": "extra", "team": "ours", "size": "2"}
    assert marks() == found

    assert ansible.module("node_pool", pool)["changed_nodes"] == ["system-1"]
    assert not ansible.module("node_pool", pool)["changed"]
    assert (marks()[0]["owner"], marks()[0]["team"]) == ("them", "ours")
    assert [taint["key"] for taint in marks()[1]] == ["theirs", "a"]

    ansible.module("node_pool", {"name": "extra", "state": "absent"})
    assert marks() == found
    lab.kubectl("label", "node", "system-1", "owner-", "team-")
    lab.kubectl("taint", "node", "system-1", "theirs-")


def config_map(name, value="1", **metadata):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": "jobs", **metadata},
        "data": {"key": value},
    }


def sleeper(kind="Deployment", container=None, **spec):
    containers = [{"name": "main", "image": "lab.invalid/busybox:1", "command": ["sleep", "3600"], **(container or {})}]
    return lab.workload(kind, "sleeper", {"containers": containers, "terminationGracePeriodSeconds": 0, **spec})


def test_manifests_prunes_its_own_scope_and_hides_secrets(ansible):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s", "namespace": "jobs"},
        "stringData": {"key": "marker-value"},
    }
    ansible.module("manifests", {"scope": "other", "definitions": config_map("foreign")})
    first = ansible.module(
        "manifests", {"scope": "mine", "definitions": [config_map("a"), config_map("b"), secret]}, "--diff"
    )
    assert "marker-value" not in str(first)
    assert "bWFya2VyLXZhbHVl" not in str(first)
    second = ansible.module("manifests", {"scope": "mine", "definitions": [config_map("a")]})
    assert (second["applied"], second["pruned"]) == ([], ["ConfigMap jobs/b"])
    assert lab.get("secret", "s", "--namespace=jobs")["data"]
    assert (
        "belongs to the scope other"
        in ansible.module("manifests", {"scope": "mine", "definitions": config_map("foreign")})["msg"]
    )


def test_manifests_writes_nothing_if_one_object_is_bad(ansible):
    before = lab.writes()
    result = ansible.module("manifests", {"scope": "mine", "definitions": [config_map("good"), config_map("Bad_Name")]})
    assert "ConfigMap jobs/Bad_Name was refused" in result["msg"]
    assert lab.writes() == before


@pytest.mark.slow
def test_a_workload_rolls_with_its_config_map(ansible):
    def pod_after(value):
        workload = sleeper(container={"envFrom": [{"configMapRef": {"name": "a"}}]})
        ansible.module("manifests", {"scope": "mine", "definitions": [workload, config_map("a", value)]})
        return lab.kubectl("exec", "--namespace=jobs", "deployment/sleeper", "--", "env")

    assert "key=1" in pod_after("1")
    assert "key=2" in pod_after("2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        (
            sleeper(container={"image": "lab.invalid/absent:1", "imagePullPolicy": "Never"}),
            "the image lab.invalid/absent:1 cannot be pulled",
        ),
        (
            sleeper("DaemonSet", nodeSelector={"accelerator": "h100"}),
            "does not tolerate nvidia.com/gpu=present:NoSchedule",
        ),
        (
            sleeper(
                "DaemonSet",
                volumes=[{"name": "v", "hostPath": {"path": "/absent", "type": "Directory"}}],
                container={"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
            ),
            "/absent is not a directory",
        ),
        (
            sleeper(
                container={
                    "command": ["sh", "-c", "echo no driver; exit 3"],
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                }
            ),
            "Error (3): no driver",
        ),
    ],
    ids=["image", "taint", "mount", "crash"],
)
def test_a_stuck_rollout_is_explained(ansible, workload, cause):
    result = ansible.module("manifests", {"scope": "mine", "definitions": workload, "wait_timeout": 120})
    assert cause in result["msg"]
    assert "not ready after" not in result["msg"]
