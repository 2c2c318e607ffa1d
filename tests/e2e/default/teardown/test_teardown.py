import pytest

from lab.host.system import wait_until
from tests.e2e.default.teardown import snapshot
from tests.e2e.default.teardown.conftest import item
from tests.support import drivers, lab

EVERYTHING = "training, inference,prometheus"
CLAIM = "PersistentVolumeClaim gpufleet-monitoring/prometheus"
# Kubernetes makes and removes these with their owners.
DERIVED = ("Pod ", "ReplicaSet ", "ControllerRevision ", "Endpoints ", "EndpointSlice ", "IPAddress ")
AUTOMATIC = ("/default", "/kube-root-ca.crt")


def jobs():
    pods = lab.get("pods", "--namespace=vision")["items"]
    return {
        pod["metadata"]["name"]: (
            pod["metadata"].get("deletionTimestamp"),
            pod["status"]["containerStatuses"][0]["state"],
        )
        for pod in pods
    }


def agents():
    return sorted(
        pod["spec"]["nodeName"]
        for pod in lab.get("pods", "--namespace=gpufleet-system", "--selector=app.kubernetes.io/name=node-agent")[
            "items"
        ]
    )


def missing(texts, lines):
    return [text for text in texts if not any(text in line for line in lines)]


def assert_again_changes_nothing(fleet, **variables):
    before = lab.writes()
    again = fleet.tear_down(**variables)
    assert (again["changed"], again["removed"], lab.writes()[len(before) :]) == (False, [], [])
    return again


@pytest.fixture(scope="module")
def in_use(fleet):
    return snapshot.take()


@pytest.fixture(scope="module")
def running(fleet):
    found = jobs()
    assert [list(state) for _, state in found.values()] == [["running"]] * 2
    return found


def test_the_snapshot_sees_every_capability(untouched, in_use, running):
    made = snapshot.differences(untouched, in_use)
    on_nodes = [
        "a100-1 mig",
        "h100-1 mounts",
        "h100-1 disks",
        "h100-1 holds",
        "h100-1 settings",
        "h100-2 runtime",
        "h100-2 files",
        "Node h100-1",
    ]
    assert (
        missing(
            [
                *on_nodes,
                CLAIM,
                "ValidatingAdmissionPolicy ",
                "ResourceQuota speech/",
                "NetworkPolicy vision/",
                "PersistentVolume gpufleet",
            ],
            made,
        )
        == []
    )
    assert (
        missing(
            ["h100-2 packages", "ConfigMap gpufleet-system/gpufleet-maintenance", "Namespace gpufleet-system"], made
        )
        == []
    )
    assert lab.get("node", "h100-2")["status"]["allocatable"]["nvidia.com/gpu"] == "16"


def test_check_lists_it_all_and_a_wrong_name_is_refused_and_neither_writes(fleet, untouched, in_use):
    before = lab.writes()
    listed = fleet.tear_down("--check", teardown_confirm=EVERYTHING)
    refusal = fleet.play("teardown", teardown_confirm=["training", "inferense"], ok=False).text
    assert (lab.writes()[len(before) :], snapshot.differences(in_use, snapshot.take())) == ([], {})
    assert "there is no pool or volume inferense, and nothing was changed. Did you mean inference?" in refusal

    made = [
        key
        for key in in_use
        if key not in untouched
        and not key.startswith(DERIVED)
        and not key.endswith(AUTOMATIC)
        and key != "Namespace speech"
    ]
    assert (
        missing(made, [*listed["removed"], listed["text"].partition("These stay until")[2].partition("TASK")[0]]) == []
    )
    on_nodes = [
        "the cache at /mnt/gpu-cache on h100-1",
        "the package holds (",
        "nvidia-container-runtime/config.toml) on h100-1",
        "/var/lib/gpufleet/cache.json",
    ]
    assert (
        missing(
            [*on_nodes, CLAIM, "labels gpufleet/pool, team; taints nvidia.com/gpu:NoSchedule, tier:PreferNoSchedule"],
            listed["removed"],
        )
        == []
    )
    busy = [
        "the MIG layout on a100-1",
        "(/etc/containerd/conf.d/99-nvidia.toml, /etc/containerd/config.toml) on h100-2",
    ]
    assert missing([f"{thing}, since a pod holds a GPU" for thing in busy], listed["kept"]) == []


def test_with_no_names_the_layout_the_cache_and_the_volume_are_kept(fleet, untouched, in_use, running):
    predicted, done = fleet.tear_down("--check"), fleet.tear_down()
    now = snapshot.take()
    assert (done["removed"], done["kept"]) == (predicted["removed"], predicted["kept"])
    named = [
        (
            "Kept the cache at /mnt/gpu-cache on h100-1. To remove it, run teardown again with training in"
            " gpufleet_teardown_confirm."
        ),
        (
            "the MIG layout on a100-1, since a pod holds a GPU. To remove it, run teardown again after that with"
            " inference in"
        ),
        f"Kept Prometheus's volume ({CLAIM}). To remove it, run teardown again with prometheus in",
    ]
    assert missing(named, done["kept"]) == []
    kept = (
        "a100-1 mig",
        "h100-1 mounts",
        "h100-1 disks",
        "h100-2 runtime",
        CLAIM,
        "PersistentVolumeClaim vision/gpu-cache-training",
    )
    restored = ("h100-1 holds", "h100-2 holds", "h100-1 settings", *(f"Node {name}" for name in lab.GPU_NODES))
    assert (
        snapshot.differences(
            {key: in_use[key] for key in kept} | {key: untouched[key] for key in restored},
            {key: now.get(key) for key in kept + restored},
        )
        == {}
    )
    assert (drivers.on("h100-1", "cat", "/mnt/gpu-cache/namespaces/vision/model"), jobs()) == ("weights\n", running)
    assert assert_again_changes_nothing(fleet)["kept"] == done["kept"]


def test_site_takes_the_fleet_back_with_its_data(fleet, in_use, running):
    fleet.play("site", drivers.NO_VERDICT)
    now = snapshot.take()
    specs = [key for key in in_use if key.startswith("DaemonSet ")]
    assert (
        snapshot.differences(*({key: side.get(key, {}).get("spec") for key in specs} for side in (in_use, now))) == {}
    )
    assert (now[CLAIM]["uid"], drivers.on("h100-1", "cat", "/mnt/gpu-cache/namespaces/vision/model"), jobs()) == (
        in_use[CLAIM]["uid"],
        "weights\n",
        running,
    )


def test_a_name_removes_only_its_own_and_nothing_that_a_job_uses(fleet, untouched, in_use, running):
    lab.apply(item("example.com/v1alpha1", "Note", "theirs", "gpufleet-monitoring"))
    done = fleet.tear_down(teardown_confirm=["inference", "prometheus"])
    now = snapshot.take()
    assert (CLAIM in now, "Note gpufleet-monitoring/theirs" in now, jobs()) == (False, True, running)
    assert "The namespace gpufleet-monitoring stays, since it holds Note gpufleet-monitoring/theirs." in done["text"]
    assert [now[key] for key in ("a100-1 mig", "h100-1 disks")] == [
        in_use[key] for key in ("a100-1 mig", "h100-1 disks")
    ]
    lab.kubectl("delete", "--namespace=gpufleet-monitoring", "note/theirs")


def test_an_idle_node_keeps_its_layout_over_a_reboot_until_it_is_named(fleet, untouched, in_use):
    lab.kubectl("delete", "--namespace=vision", "pods", "--all")
    done = fleet.tear_down(teardown_confirm="training")
    assert done["kept"] == [
        "Kept the MIG layout on a100-1. To remove it, run teardown again with inference in gpufleet_teardown_confirm."
    ]
    assert agents() == ["a100-1"]
    lab.ctl("reboot", "a100-1")
    wait_until(
        lambda: "restore.json" in drivers.on("a100-1", "ls", "/run/gpufleet", ok=None), "the agent to restore", 120
    )
    lab.kubectl("wait", "--namespace=gpufleet-system", "--for=condition=Ready", "pods", "--all", "--timeout=90s")
    assert snapshot.take()["a100-1 mig"] == in_use["a100-1 mig"]


def test_a_node_that_is_down_keeps_its_agent_for_a_later_run(fleet):
    lab.ctl("fault", "a100-1", "kubelet-down")
    try:
        lab.kubectl("wait", "--for=condition=Ready=Unknown", "node/a100-1", "--timeout=120s")
        kept = fleet.tear_down(teardown_confirm=EVERYTHING)["kept"]
    finally:
        lab.ctl("heal", "a100-1")
        lab.kubectl("wait", "--for=condition=Ready", "node/a100-1", "--timeout=90s")
    lab.kubectl("wait", "--namespace=gpufleet-system", "--for=condition=Ready", "pods", "--all", "--timeout=90s")
    assert (missing(["on a100-1, since the node or its agent is down"], kept), agents()) == ([], ["a100-1"])


def test_with_every_name_only_the_tenants_namespaces_and_the_new_driver_are_left(fleet, untouched):
    assert fleet.tear_down(teardown_confirm=EVERYTHING)["kept"] == []
    left = snapshot.differences(untouched, snapshot.take())
    expected = [
        "ConfigMap speech/kube-root-ca.crt",
        "Namespace speech",
        "Namespace vision",
        "PersistentVolume local",
        "ServiceAccount speech/default",
    ]
    # The upgraded driver stays.
    expected += ["h100-2 packages"]
    assert {key: value for key, value in left.items() if key not in expected} == {}
    assert list(left) == expected
    before, after = left["Namespace vision"]
    assert after == {
        **before,
        "labels": {**before["labels"], "pod-security.kubernetes.io/enforce": "baseline", "workload": "training"},
    }
    # Its reclaim policy is Retain, and Kubernetes notes the claim that it had.
    assert (left["PersistentVolume local"][0]["uid"], lab.get("persistentvolume", "local")["status"]["phase"]) == (
        left["PersistentVolume local"][1]["uid"],
        "Released",
    )


def test_a_second_teardown_changes_nothing(fleet):
    assert assert_again_changes_nothing(fleet, teardown_confirm=EVERYTHING)["kept"] == []
