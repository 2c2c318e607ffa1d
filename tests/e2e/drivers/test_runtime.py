import pytest

from tests.support import lab
from tests.support.drivers import NEW, NO_VERDICT, OLD, loaded, on, packages, reloads, started

CONFIG = "/etc/containerd/config.toml"


def gpus_seen(name, node, **options):
    spec = lab.job_spec(node, **options)
    spec["containers"][0]["command"] = ["sh", "-c", "ls /dev; sleep 600"]
    lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "jobs"}, "spec": spec})
    lab.kubectl("wait", "--namespace=jobs", "--for=condition=Ready", f"pod/{name}")
    return [
        device
        for device in lab.kubectl("logs", "--namespace=jobs", name).split()
        if device.removeprefix("nvidia").isdigit()
    ]


def test_site_sets_up_idle_nodes_and_leaves_a_busy_one_alone(fleet):
    assert gpus_seen("thief", "gpu-2", gpus=0) == ["nvidia0", "nvidia1"]
    lab.kubectl("delete", "--namespace=jobs", "pod/thief")
    lab.start_job("trainer", "gpu-1")
    before = started("gpu-1"), reloads("gpu-1"), packages("gpu-1")
    wanted = {"harden": True, "default_runtime": True, "toolkit_version": "1.20.0"}
    output = fleet.play("site", driver=wanted, only_nodes="gpu-1,gpu-2").text
    assert "gpu-1 skipped: it is busy with jobs/trainer" in output
    assert (started("gpu-1"), reloads("gpu-1"), packages("gpu-1")) == before
    assert gpus_seen("thief", "gpu-2", gpus=0) == []
    assert gpus_seen("honest", "gpu-2", runtimeClassName=None) == ["nvidia1"]
    lab.kubectl("delete", "--namespace=jobs", "pods", "--all")

    fleet.play("site", driver={"harden": False, "default_runtime": False}, only_nodes="gpu-2")
    assert gpus_seen("thief", "gpu-2", gpus=0) == ["nvidia0", "nvidia1"]
    assert gpus_seen("plain", "gpu-2", gpus=0, runtimeClassName=None) == []


@pytest.mark.parametrize(
    ("node", "last_line"),
    [("gpu-3", "sandbox_image"), ("gpu-2", "restrict_oom_score_adj")],
    ids=["containerd-1", "containerd-2"],
)
def test_an_edit_of_containerds_own_file_is_not_hidden_by_the_drop_in(fleet, node, last_line):
    edit = "max_container_log_line_size = 7777"
    on(node, "sed", "-i", f"s/^{last_line}.*/&\\n{edit}/", CONFIG)
    # From 2.1 on, containerd merges a drop-in key by key.
    assert (edit in on(node, "containerd", "config", "dump")) == (node == "gpu-2")
    fleet.play("site", "--tags=driver")
    assert edit in on(node, "containerd", "config", "dump")

    on(node, "sed", "-i", "/^imports/d", CONFIG)
    fleet.play("site", "--tags=driver")
    assert "nvidia-container-runtime" in on(node, "containerd", "config", "dump")


def test_a_drop_in_that_would_hide_anothers_setting_is_refused(fleet):
    copy = (
        "sed 's/^sandbox_image.*/&\\nmax_concurrent_downloads = 9/; /= 7/d' 99-nvidia.toml > 99-z.toml; mv 99-z.toml"
        " 10-other.toml"
    )
    on("gpu-3", "sh", "-c", f"cd /etc/containerd/conf.d; {copy}")
    before = started("gpu-3")
    output = fleet.play("site", "--tags=driver", driver={"default_runtime": True}, only_nodes="gpu-3", ok=False).text
    assert "would hide containerd's setting max_concurrent_downloads" in output
    assert ('default_runtime_name = "runc"' in on("gpu-3", "containerd", "config", "dump"), started("gpu-3")) == (
        True,
        before,
    )
    on("gpu-3", "rm", "/etc/containerd/conf.d/10-other.toml")
    fleet.play("site", "--tags=driver")
    assert lab.cordoned() == []


def test_site_only_lists_another_version(fleet):
    output = fleet.play("site", version=NEW).text
    assert f"gpu-1 waits for upgrade, since the driver must be reloaded: driver {OLD} -> {NEW}" in output
    assert (loaded(), {(check["id"], check["status"]) for check in fleet.findings()}) == (
        [OLD] * 3,
        {("driver.version", "warn")},
    )
    fleet.play("site", "--tags=driver")


def test_teardown_puts_the_runtime_back_and_releases_the_holds(fleet):
    before = on("gpu-1", "cat", CONFIG)
    fleet.play("site", "--tags=driver", driver={"default_runtime": True, "harden": True}, only_nodes="gpu-1")
    assert on("gpu-1", "cat", CONFIG) != before
    fleet.play("teardown", teardown_confirm="training")
    assert (on("gpu-1", "cat", CONFIG), on("gpu-1", "apt-mark", "showhold")) == (before, "")
    assert 'default_runtime_name = "runc"' in on("gpu-1", "containerd", "config", "dump")
    assert "accept" not in on("gpu-1", "cat", "/etc/nvidia-container-runtime/config.toml")
    assert "gpufleet" not in on("gpu-1", "ls", "/var/lib", "/var/cache", "/run") + lab.kubectl(
        "get", "nodes", "--output=json"
    )
    fleet.play("site", NO_VERDICT)
