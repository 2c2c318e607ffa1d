import time

import pytest

from lab.host import layout
from lab.host.system import wait_until
from tests.support import lab
from tests.support.drivers import NEW, NO_VERDICT, OLD, Watcher, annotation, loaded, on, packages, started

WANTS = "/etc/systemd/system/multi-user.target.wants"


@pytest.fixture(autouse=True)
def back_to_the_old_driver(fleet):
    yield
    if loaded() != [OLD] * 3 or lab.cordoned():
        fleet.play("upgrade", NO_VERDICT)


def test_a_failed_build_is_rolled_back_and_the_same_command_resumes(fleet):
    before = packages("gpu-1")
    lab.ctl("fault", "gpu-1", "dkms-fails")
    output = fleet.play("upgrade", version=NEW, only_nodes="gpu-1,gpu-2", ok=False).text
    assert "Bad return status for module build" in output
    assert (packages("gpu-1"), loaded()) == (before, [OLD] * 3)
    assert (
        "gpu-1 skipped: the change of its driver or OS is unfinished"
        in fleet.play("site", "--tags=driver,mig", version=NEW).text
    )
    lab.ctl("heal", "gpu-1")
    fleet.play("upgrade", version=NEW, only_nodes="gpu-1,gpu-2")
    assert (loaded(), lab.cordoned(), annotation("gpu-1", "driver")) == ([NEW, NEW, OLD], [], {})


@pytest.mark.parametrize(("node", "cut"), [("gpu-1", "^sleep 2147483647"), ("gpu-3", "^sshd: ops")])
def test_an_installation_outlives_its_connection(fleet, node, cut):
    lab.ctl("fault", node, "dkms-hangs")
    run = fleet.start("upgrade", NO_VERDICT, version=NEW, only_nodes=node)
    wait_until(lambda: "dkms" in on(node, "ps", "-e"), "the build")
    wait_until(lambda: on(node, "pkill", "-KILL", "--echo", "--full", cut, ok=None), "a connection to end")
    assert "dkms" in on(node, "ps", "-e")
    lab.ctl("heal", node)
    lab.finish(run)
    assert on(node, "cat", "/sys/module/nvidia/version").strip() == NEW


def test_a_probe_that_cannot_start_stops_the_rollout_and_keeps_the_driver(fleet):
    missing = {"images": lab.images(load="lab.invalid/missing:1"), "verify_probe_timeout": 5}
    assert "The CUDA probe did not run on gpu-1" in fleet.play("upgrade", version=NEW, ok=False, **missing).text
    assert (loaded(), lab.cordoned(), annotation("gpu-1", "driver").get("failed")) == ([NEW, OLD, OLD], ["gpu-1"], None)


def test_an_unattended_upgrade_that_has_the_lock_is_waited_for(fleet):
    hold_lock = (
        "import fcntl, time; lock = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX);"
        " time.sleep(600)"
    )
    on("gpu-1", "apt-mark", "unhold", "libcuda1")
    on("gpu-1", "systemd-run", "--collect", "--unit=unattended", "python3", "-c", hold_lock)
    run = fleet.start("site", "--tags=driver")
    wait_until(lambda: "perform" in on("gpu-1", "ps", "-ef"), "the job")
    time.sleep(3)
    on("gpu-1", "systemctl", "stop", "unattended")
    assert "could not be put on hold" not in lab.finish(run).text
    assert packages("gpu-1")["libcuda1"][1] == "hi"


def test_a_module_that_something_holds_takes_a_reboot(fleet):
    holder = {**lab.job_spec("gpu-1", gpus=0), "containers": [{"name": "exporter", "image": "lab.invalid/dcgm:1"}]}
    holder["containers"][0]["command"] = ["sh", "-c", "sleep 3600 < /dev/nvidiactl"]
    lab.apply(lab.workload("DaemonSet", "holder", holder))
    lab.kubectl("rollout", "status", "--namespace=jobs", "daemonset/holder")
    before = started("gpu-1")
    try:
        fleet.play("upgrade", version=NEW, only_nodes="gpu-1")
    finally:
        lab.kubectl("delete", "--namespace=jobs", "daemonset/holder", "--cascade=foreground")
    assert (loaded()[0], started("gpu-1") != before) == (NEW, True)


def test_a_pinning_package_and_the_other_kind_of_module_give_way(fleet):
    on("gpu-1", "sh", "-c", f"apt-get update && apt-get install --yes nvidia-driver-pinning-{OLD}")
    fleet.play(
        "upgrade", NO_VERDICT, version=NEW, driver={"modules": "proprietary", "repository": None}, only_nodes="gpu-1"
    )
    assert [name for name in packages("gpu-1") if "dkms" in name or "pinning" in name] == ["nvidia-kernel-dkms"]
    fleet.play("upgrade", NO_VERDICT, version=NEW, driver={"modules": "open"}, only_nodes="gpu-1")
    assert f"Open Kernel Module for x86_64  {NEW}" in on("gpu-1", "cat", "/proc/driver/nvidia/version")


def test_a_mismatch_that_an_unattended_upgrade_left_is_mended(fleet):
    lab.ctl("fault", "gpu-2", "driver-mismatch")
    assert f"gpu-2: load {OLD} in place of 580.95.05" in fleet.play("upgrade").text
    assert loaded() == [OLD] * 3


def test_a_layout_that_was_made_by_hand_survives_the_reload(fleet):
    def profiles():
        return [device["profile"] for device in fleet.module("gpu_info", {}, hosts="gpu-1")["gpus"][1]["mig_devices"]]

    lab.kubectl("label", "node", "gpu-1", "gpufleet/paused=by-hand")
    wait_until(
        lambda: not on("gpu-1", "pgrep", "--full", "dcgm-exporte[r]|nvidia-device-plugi[n]", ok=None),
        "the clients to end",
    )
    assert fleet.module("mig", {"layout": [{"devices": [1], "layout": {"7g.80gb": 1}}]}, hosts="gpu-1")["changed"]
    assert fleet.module("node_driver", {"settings": {"version": NEW}}, hosts="gpu-1")["after"]["driver"] == NEW
    assert profiles() == ["7g.80gb"]
    assert not fleet.module("node_driver", {"settings": {"version": NEW}}, hosts="gpu-1")["changed"]
    fleet.module("mig", {"layout": [{"devices": [1], "layout": "disabled"}]}, hosts="gpu-1")
    lab.kubectl("label", "node", "gpu-1", "gpufleet/paused-")


def test_a_node_that_does_not_return_stops_the_rollout_and_holds_its_place_in_the_budget(fleet):
    on("gpu-1", "mv", f"{WANTS}/kubelet.service", "/root")
    with Watcher() as watcher:
        assert "gpu-1 is not back" in fleet.play("upgrade", upgrade_os=True, rollout_timeout=30, ok=False).text
        assert "gpu-1 is not Ready" in fleet.play("upgrade", upgrade_os=True, rollout_timeout=30, ok=False).text
        assert (
            "the maintenance budget of 1 is used up by gpu-1"
            in fleet.play("upgrade", NO_VERDICT, upgrade_os=True, only_nodes="gpu-2").text
        )
    assert watcher.touched == ["gpu-1"]
    on("gpu-1", "mv", "/root/kubelet.service", WANTS)
    on("gpu-1", "systemctl", "start", "kubelet")
    lab.kubectl("wait", "--for=condition=Ready", "node/gpu-1")


def test_an_os_upgrade_boots_the_new_kernel_with_its_module_and_spares_the_kubelet(fleet):
    variables = {"upgrade_os": True, "only_nodes": "gpu-3"}
    assert f"kernel {layout.KERNELS[1]}; reboot for the OS" in fleet.play("upgrade", "--check", **variables).text
    assert f"gpu-3 {OLD} {' -> '.join(layout.KERNELS)} in service" in fleet.play("upgrade", **variables).text
    assert on("gpu-3", "dpkg-query", "--show", "kubelet").split() == ["kubelet", "1.34.3-1.1"]
    assert "No node needs maintenance" in fleet.play("upgrade", NO_VERDICT, **variables).text
