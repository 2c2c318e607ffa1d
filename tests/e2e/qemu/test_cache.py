"""Each test starts from what the one before left. Every NVMe disk has the same model, the system's too."""

import shutil
import uuid

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import cache

from lab.host import preflight
from lab.host.system import run
from tests.e2e.qemu.guest import MODEL, Guest
from tests.support import lab

PATH = "/mnt/cache"
ASKED = {"path": PATH, "models": [MODEL], "namespaces": ["vision"]}
DATA = f"{PATH}/namespaces/vision/data"
OURS = ["a", "b", "c"]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    lab.require_lab()
    if not (shutil.which("qemu-system-x86_64") and shutil.which("sfdisk")):
        pytest.skip("it needs qemu-system-x86 and fdisk")
    preflight.prepare()
    machine = Guest(tmp_path_factory.mktemp("guest"))
    machine.blank(*OURS, "data")
    run("mkfs.ext4", "-q", "-L", "results", machine.folder / "data")
    machine.untouched = {serial: machine.digest(serial) for serial in ("os", "data")}
    try:
        machine.boot("a", "os", "b", "data", "c")
        yield machine
    finally:
        machine.stop()
        shutil.rmtree(machine.folder)


def module(guest, *arguments, **more):
    ansible = lab.Ansible(guest.folder)
    hosts = ansible.file("hosts.yml", {"all": {"hosts": {"guest": guest.variables}}})
    return ansible.module("nvme_cache", {**ASKED, **more}, *arguments, hosts="guest", inventory=hosts)


def change(guest, **more):
    """Without Ansible, whose start takes long under emulation."""
    request, result = (
        {"id": uuid.uuid4().hex, "work": "cache", "wish": cache.parse({**ASKED, **more}, "cache")},
        {"running": True},
    )
    while result.get("running"):
        result = guest.program("job", request)
    return result


def plan(guest, **more):
    return guest.program("cache plan", cache.parse({**ASKED, **more}, "cache"))


def names(guest):
    return guest.ssh("cd /sys/block; grep . nvme*/device/serial")


def test_nothing_is_taken_unless_told_and_never_by_a_kernel_name(guest):
    assert "Only the local disks of Azure, AWS and GCP" in plan(guest, models=[])["failure"]
    assert "is a kernel name" in plan(guest, models=[], devices=["/dev/nvme0n1"])["failure"]
    assert plan(guest, models=[], devices=["/dev/disk/by-id/nvme-QEMU_*"])["formatted"] == OURS
    assert "3 usable disks, and 4 are expected" in plan(guest, disks=4)["failure"]


def test_check_mode_lists_the_serials_and_the_reason_for_each_refusal(guest):
    before = [guest.digest(serial) for serial in OURS]
    result = module(guest, "--check", erase=["os"])
    assert (result["changed"], result["formatted"], result["erased"]) == (True, OURS, [])
    assert {title.split()[0]: reason.partition(";")[0] for title, reason in result["refused"].items()} == {
        "os": "it is mounted at /",
        "data": "it has a signature of ext4 'results'",
    }
    assert ([guest.digest(serial) for serial in OURS], guest.ssh(f"ls -d {PATH}", check=False)) == (before, "")


def test_several_disks_are_striped(guest):
    assert module(guest)["formatted"] == OURS
    assert guest.ssh("cat /sys/block/md*/md/level /sys/block/md*/md/raid_disks").split() == ["raid0", "3"]
    assert guest.ssh(f"findmnt --noheadings --output FSTYPE {PATH}") == "xfs"
    guest.written = guest.ssh(f"head -c 8M /dev/urandom | tee {DATA} | md5sum")
    assert not change(guest)["changed"]


def test_the_data_survives_a_reboot_with_the_disks_in_another_order(guest):
    before = names(guest)
    guest.reboot("data", "c", "b", "a", "os")
    assert names(guest) != before
    assert "Operation not permitted" in guest.ssh(f"touch {PATH}/stray 2>&1", check=False)
    assert guest.program("cache restore", {})["formatted"] == []
    assert guest.ssh(f"md5sum < {DATA}") == guest.written


def test_with_a_disk_missing_the_node_boots_and_the_others_keep_their_data(guest):
    guest.reboot("os", "a", "data", "b")
    before = [guest.digest(serial) for serial in "ab"]
    assert "the cache had 3 disks, and 2 are left" in change(guest)["failure"]
    assert [guest.digest(serial) for serial in "ab"] == before


def test_blanked_disks_are_rebuilt(guest):
    # One member keeps its mark, and udev half assembles it.
    guest.reboot("b", "a", "os", "c", "data", meanwhile=lambda: guest.blank("b", "c"))
    assert guest.program("cache restore", {})["formatted"] == OURS
    assert guest.ssh(f"ls {PATH}/namespaces/vision") == ""
    guest.reboot("os", "c", "b", "a", "data", meanwhile=lambda: guest.blank(*OURS))
    assert guest.program("cache restore", {})["formatted"] == OURS


@pytest.mark.parametrize("program", ["mkfs.xfs", "xfs_admin", "mount"])
def test_a_run_that_is_cut_off_is_finished_by_the_next(guest, program):
    guest.ssh(f"touch {DATA}")
    assert change(guest, state="absent")["erased"] == OURS
    killer = "printf '#!/bin/sh\\nkill -KILL $PPID\\n' > /tmp/killer; chmod +x /tmp/killer"
    guest.ssh(f"{killer}; mount --bind /tmp/killer $(command -v {program})")
    assert "ended with no result" in change(guest)["failure"]
    guest.ssh(f"umount $(command -v {program})")
    assert change(guest)["formatted"] == ([] if program == "mount" else OURS)
    assert guest.ssh(f"ls {PATH}/namespaces/vision") == ""


def test_absent_waits_for_the_last_user_and_erases_only_ours(guest):
    guest.ssh(f"mkdir /tmp/pod; mount --bind {PATH}/namespaces/vision /tmp/pod")
    assert "uses the cache" in change(guest, state="absent")["failure"]
    guest.ssh(f"mountpoint {PATH} && umount /tmp/pod")
    assert change(guest, state="absent")["erased"] == OURS
    assert guest.ssh("ls /mnt; ls -d /sys/block/md*/slaves/*", check=False).split() == [
        "key.pub",
        "lost+found",
        "node.zip",
        "state",
    ]


def test_the_os_disk_and_the_disk_with_a_file_system_are_untouched_to_the_byte(guest):
    guest.ssh("sync")
    assert {serial: guest.digest(serial) for serial in guest.untouched} == guest.untouched


def test_a_disk_is_erased_only_by_its_serial_number(guest):
    result = change(guest, erase=["data"], filesystem="ext4")
    assert (result["erased"], result["formatted"]) == (["data"], [*OURS, "data"])
    assert guest.ssh(f"findmnt --noheadings --output FSTYPE {PATH}") == "ext4"
    assert guest.digest("os") == guest.untouched["os"]
