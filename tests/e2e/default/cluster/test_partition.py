import json
import re

import pytest

from lab.host.system import wait_until
from tests.support import lab

BALANCED = {"mig": {"layout": {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}}}


def slices(ansible, node="a100-1"):
    return {
        device["uuid"]: device["profile"]
        for gpu in ansible.module("gpu_info", {}, hosts=node)["gpus"]
        for device in gpu["mig_devices"]
    }


@pytest.mark.slow
def test_an_impossible_layout_is_refused_before_any_node_is_cordoned(ansible):
    before, written = slices(ansible), lab.writes()
    output = ansible.play(
        "site", "--tags=mig", ok=False, pools=lab.pools(inference={"mig": {"layout": {"3g.40gb": 2, "1g.10gb": 1}}})
    )
    assert "does not fit. It has 7 compute slices and 8 memory units" in output.text
    assert slices(ansible) == before
    assert not [write for write in lab.writes()[len(written) :] if "/nodes/" in write]


@pytest.mark.slow
def test_site_partitions_an_idle_node_and_refreshes_cdi(ansible):
    toolkit = '#!/bin/sh\necho refreshed > "${3#--output=}"\n'
    lab.ctl(
        "shell",
        "a100-1",
        "sh",
        "-c",
        'mkdir -p /etc/cdi; : > /etc/cdi/nvidia.yaml; printf %s "$0" > /usr/bin/nvidia-ctk; chmod +x'
        " /usr/bin/nvidia-ctk",
        toolkit,
    )
    pools = lab.pools(inference=BALANCED)
    before = lab.writes()
    assert "2g.20gb: 1" in ansible.play("site", "--check", "--diff", "--tags=mig", pools=pools).text
    assert lab.writes() == before

    ansible.play("site", "--tags=mig", pools=pools)
    advertised = {
        name: count
        for name, count in lab.get("node", "a100-1")["status"]["allocatable"].items()
        if "nvidia" in name and count != "0"
    }
    assert advertised == {"nvidia.com/mig-1g.10gb": "4", "nvidia.com/mig-2g.20gb": "2", "nvidia.com/mig-3g.40gb": "2"}
    assert (lab.cordoned(), lab.ctl("shell", "a100-1", "cat", "/etc/cdi/nvidia.yaml")) == ([], "refreshed\n")
    ansible.play("site", verify_probe="none")


@pytest.mark.slow
def test_a_failed_creation_is_undone_and_the_node_stays_cordoned_until_a_retry(ansible):
    lab.ctl("fault", "a100-1", "mig-creation", "--gpu=1")
    try:
        output = ansible.play("site", "--tags=mig", ok=False, pools=lab.pools(inference=BALANCED))
    finally:
        lab.ctl("heal", "a100-1")
    assert "The previous layout was restored" in output.text
    assert (list(slices(ansible).values()), lab.cordoned()) == (["1g.10gb"] * 14, ["a100-1"])
    ansible.play("site", verify_probe="none")
    assert lab.cordoned() == []


@pytest.mark.slow
def test_a_mode_that_a_service_holds_waits_for_upgrade_which_reboots(ansible):
    hold = "import ctypes, time; ctypes.CDLL('libnvidia-ml.so.1').nvmlInit_v2(); time.sleep(3600)"
    lab.ctl("shell", "a100-1", "systemd-run", "--unit=monitor", "python3", "-c", hold)
    pools = lab.pools(inference={"mig": {"layout": "disabled"}})
    boot = lab.get("node", "a100-1")["status"]["nodeInfo"]["bootID"]
    output = ansible.play("site", "--tags=mig", pools=pools)
    assert re.search(r"is pending: the GPU is held open by nvidia-persiste \(\d+\), python3 \(\d+\)", output.text)
    assert (len(slices(ansible)), lab.cordoned(), lab.get("node", "a100-1")["status"]["nodeInfo"]["bootID"]) == (
        14,
        [],
        boot,
    )

    ansible.play("upgrade", pools=pools, verify_probe="none")
    assert lab.get("node", "a100-1")["status"]["nodeInfo"]["bootID"] != boot
    assert (slices(ansible), lab.cordoned()) == ({}, [])
    ansible.play("site", verify_probe="none")


@pytest.mark.slow
def test_time_slicing_does_not_reach_a_busy_node_through_a_restart(ansible):
    lab.start_job("trainer", "h100-1")
    output = ansible.play("site", pools=lab.pools(training={"time_slicing": {"replicas": 2}}), verify_probe="none")
    assert "h100-1 skipped: it is busy with jobs/trainer" in output.text
    assert [(check["id"], check["status"], check["node"]) for check in ansible.findings()] == [
        ("plugin.sharing", "warn", "h100-1")
    ]
    lab.kubectl("delete", "pods", "--namespace=gpufleet-system", "--field-selector=spec.nodeName=h100-1")
    wait_until(
        lambda: (
            lab.kubectl("get", "pods", "--namespace=gpufleet-system", "--field-selector=spec.nodeName=h100-1").count(
                "1/1"
            )
            == 3
        ),
        "new pods",
    )
    lab.await_allocatable("h100-1", 8)
    lab.await_allocatable("h100-2", 16)
    assert "sharing" not in json.loads(lab.ctl("shell", "h100-1", "cat", "/run/gpufleet/device-plugin.json"))

    lab.start_job("greedy", "h100-2", gpus=15)
    lab.start_job("modest", "h100-2")
    lab.set_exporter_env("training", "KUBERNETES_VIRTUAL_GPUS=false")
    ansible.play("verify", ok=False, only_nodes="h100-2", verify_probe="none", verify_settle=8)
    assert [(check["id"], "KUBERNETES_VIRTUAL_GPUS" in check["remedy"]) for check in ansible.findings()] == [
        ("attribution.exporter", True)
    ]
    lab.set_exporter_env("training", "KUBERNETES_VIRTUAL_GPUS-")
    lab.kubectl("delete", "--namespace=jobs", "pod/greedy", "pod/modest")
    ansible.play("site", pools=lab.pools(training={"time_slicing": {"replicas": 1}}), verify_probe="none")
    lab.await_allocatable("h100-2", 8)
