"""A record is written before its change: a full disk fails first, and a killed run is resumed with the right earlier
state.
"""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import cache, mig_layout
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import (
    applied,
    cdi,
    commands,
    dra_plugin,
    driver,
    kubelet,
    mig,
    partition,
    runtime,
)
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache import disks, mount_point, volume
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache import steps as cache_steps
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache.choice import LABEL, Disk
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import (
    kernel_modules,
    packages,
    record,
    runtime_setup,
    steps,
)
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.mig_gpu import MigGpu

THEIRS, OURS = {"3g.40gb": 2}, {"1g.10gb": 7}


class Killed(BaseException):
    """Nothing in the program catches it."""


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """The node's /var/lib/gpufleet."""
    folder, run = tmp_path / "state", tmp_path / "run"
    run.mkdir()
    for module, name in ((applied, "RECORD"), (record, "PATH"), (cache_steps, "RECORD")):
        monkeypatch.setattr(module, name, folder / getattr(module, name).name)
    monkeypatch.setattr(applied, "RUN", run)
    monkeypatch.setattr(applied, "PLUGIN_CONFIG", run / "device-plugin.json")
    monkeypatch.setattr(partition, "OUTCOME", run / "restore.json")
    monkeypatch.setattr(partition, "RESTORE_SECONDS", 0)
    monkeypatch.setattr(kubelet, "CHECKPOINT", tmp_path / "checkpoint")
    monkeypatch.setattr(cdi, "SPECIFICATIONS", [])
    return folder


@contextlib.contextmanager
def full(folder):
    sync = os.fsync

    def refuse(descriptor):
        if os.readlink(f"/proc/self/fd/{descriptor}").startswith(str(folder)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        yield


@contextlib.contextmanager
def killed_after(owner, name):
    """A child of the node program that is killed shows as one that did not answer."""
    original = getattr(owner, name)

    def dying(*arguments):
        original(*arguments)
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises((Killed, NodeError)) as ended:
        patch.setattr(owner, name, dying)
        yield
    assert ended.type is Killed or "did not answer" in str(ended.value)


def rules(layout):
    return mig_layout.rules(layout, None, "layout")


def wish(layout):
    return {"mig": rules(layout), "strategy": None, "replicas": None, "owns_mig": True, "starts_new_nodes": True}


def layouts():
    return [job.found for job in mig.plan([])]


def lose_instances():
    """As a reboot does, or unloading the driver."""
    mig.converge([{"devices": "all", "filters": [], "layout": {}}], False)


@pytest.fixture
def sliced(machine):
    machine.fit("h100", "h100")
    mig.converge(rules(THEIRS), False)
    applied.write({"mig": None, "strategy": None, "replicas": 1, "replaced": None})
    return machine


@pytest.mark.parametrize(
    "step", [lambda: partition.change(wish({"7g.80gb": 1}), False), partition.put_back], ids=["change", "put back"]
)
def test_a_full_disk_fails_before_a_layout_changes(sliced, state, step):
    partition.change(wish(OURS), False)
    with full(state), pytest.raises(NodeError) as refusal:
        step()
    assert layouts() == [OURS] * 2
    assert str(refusal.value).endswith(
        "applied.json cannot be written: No space left on device. Free some space there, and run again"
    )
    assert os.listdir(state) == ["applied.json"]


def test_after_a_full_disk_the_earlier_layout_still_comes_back(sliced, state):
    with full(state), pytest.raises(NodeError, match="No space left"):
        partition.change(wish(OURS), False)
    partition.change(wish(OURS), False)
    partition.put_back()
    assert layouts() == [THEIRS] * 2


@pytest.mark.parametrize(
    ("owner", "name"), [(applied, "write"), (MigGpu, "destroy"), (MigGpu, "create"), (mig, "apply")]
)
def test_a_killed_change_keeps_the_layout_that_it_replaced(sliced, tmp_path, monkeypatch, owner, name):
    monkeypatch.setattr(cdi, "refresh", lambda: (tmp_path / "cdi").write_text(str(layouts())))
    with killed_after(owner, name):
        partition.change(wish(OURS), False)
    partition.change(wish(OURS), False)
    assert (tmp_path / "cdi").read_text() == str([OURS] * 2)
    partition.put_back()
    assert layouts() == [THEIRS] * 2


def test_the_dra_plugin_is_restarted_only_when_the_layout_has_changed(sliced, tmp_path):
    partition.change(wish(OURS), False)
    program = shutil.copy(shutil.which("cat"), tmp_path / f"{dra_plugin.PROGRAM}gin")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as plugin:
        partition.restore_again(wish(OURS), [])
        plugin.stdin.write(b"alive\n")
        assert plugin.stdout.readline() == b"alive\n"
        lose_instances()
        partition.restore_again(wish(OURS), [])
    assert plugin.returncode == -signal.SIGTERM


def test_a_change_that_was_undone_has_replaced_nothing(sliced):
    before = applied.read()
    sliced.fault(1, "failing-creation", 2)
    with pytest.raises(NodeError, match="The previous layout was restored"):
        partition.change(wish(OURS), False)
    assert applied.read() == before


def test_a_new_node_that_is_killed_half_way_finishes_and_can_go_back(machine):
    machine.fit("h100", "h100")
    lose_instances()
    with killed_after(MigGpu, "create"):
        partition.restore_again(wish(OURS), [])
    assert (partition.restore(wish(OURS)), layouts()) == ({"error": None}, [OURS] * 2)
    partition.put_back()
    assert layouts() == [{}] * 2


def test_a_node_with_a_full_disk_gets_its_layout_back_at_boot(sliced, state):
    partition.change(wish(OURS), False)
    lose_instances()
    partition.OUTCOME.unlink()
    with full(state):
        assert (partition.restore(wish(OURS)), layouts()) == ({"error": None}, [OURS] * 2)


def test_a_layout_made_by_hand_survives_a_kill_while_the_driver_is_loaded_anew(sliced, monkeypatch):
    versions = {"loaded": "550", "on_disk": "580"}

    def reload():
        versions["loaded"] = "580"
        lose_instances()

    monkeypatch.setattr(driver, "versions", lambda: dict(versions))
    monkeypatch.setattr(driver, "loaded_kind", lambda: "open")
    monkeypatch.setattr(driver, "kind_on_disk", lambda: "open")
    monkeypatch.setattr(kernel_modules, "reload", reload)
    with killed_after(kernel_modules, "reload"):
        steps._activate({"version": "580", "partition": None}, [], partition.found_layout())
    steps._activate({"version": "580", "partition": None}, [], partition.found_layout())
    assert layouts() == [THEIRS] * 2


class Packages:
    """A package manager with two packages, of which the node's owner holds one."""

    def __init__(self):
        self.holds = {"nvidia-driver"}

    def installed(self):
        return {"nvidia-driver": "550.1-1", "nvidia-persistenced": "550.1-1"}

    def held(self):
        return set(self.holds)

    def hold(self, names):
        self.holds |= set(names)

    def release(self, names):
        self.holds -= set(names)

    def transact(self, mode, transaction):
        pass


@pytest.fixture
def manager(monkeypatch):
    found = Packages()
    monkeypatch.setattr(packages.machine, "manager", lambda: found)
    return found


@pytest.mark.parametrize("step", ["release", "transact", "hold"])
def test_anothers_hold_does_not_become_ours_by_a_change(manager, step):
    with killed_after(manager, step):
        packages._apply(None, manager.installed())
    packages._apply(None, manager.installed())
    assert manager.holds == set(manager.installed())
    steps.perform({"step": "forget", "idle": False})
    assert manager.holds == {"nvidia-driver"}


def test_a_full_disk_fails_before_a_hold_is_lifted(manager, state):
    with full(state), pytest.raises((NodeError, OSError), match="No space left"):
        packages._apply(None, manager.installed())
    assert manager.holds == {"nvidia-driver"}


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """The toolkit's configuration, which nvidia-ctk changes in place."""
    path = tmp_path / "etc/config.toml"
    path.parent.mkdir()
    path.write_text("theirs")
    path.chmod(0o640)
    monkeypatch.setattr(runtime, "TOOLKIT_CONFIG", path)
    monkeypatch.setattr(commands, "run", lambda *command: path.write_text(" ".join(command)))
    return path


def test_a_killed_change_of_a_file_is_not_taken_for_anothers_edit(toolkit):
    runtime_setup.harden(False)
    with killed_after(commands, "run"):
        runtime_setup.harden(True)
    runtime_setup.harden(True)
    runtime_setup.undo()
    assert (toolkit.read_text(), toolkit.stat().st_mode & 0o777) == ("theirs", 0o640)


@pytest.mark.parametrize("step", [lambda: runtime_setup.harden(False), runtime_setup.undo], ids=["change", "undo"])
def test_a_full_disk_leaves_a_runtimes_file_whole(toolkit, step):
    runtime_setup.harden(True)
    ours = toolkit.read_text()
    with full(toolkit.parent), pytest.raises(NodeError, match=r"config\.toml cannot be written"):
        step()
    assert (toolkit.read_text(), runtime_setup.to_undo()) == (ours, ([str(toolkit)], []))


def test_an_undo_that_is_killed_before_the_restart_is_still_due(tmp_path, monkeypatch):
    ran, drop_in = [], tmp_path / "90-gpufleet.yaml"
    monkeypatch.setattr(runtime_setup, "rancher_drop_in", lambda _: drop_in)
    monkeypatch.setattr(runtime_setup, "service", lambda: "k3s")
    monkeypatch.setattr(runtime, "read", lambda: {"toolkit": True})
    monkeypatch.setattr(commands, "run", lambda *command: ran.append(command))
    runtime_setup.configure(default=True)
    runtime_setup.restart_if_due()
    with killed_after(runtime_setup, "_put"):
        runtime_setup.undo()
    assert runtime_setup.to_undo() == ([str(drop_in)], [])
    runtime_setup.undo()
    assert (len(ran), runtime_setup.to_undo()) == (2, ([], []))


@pytest.fixture
def nvme(monkeypatch):
    """One local disk, and the paths where it is mounted."""
    node = SimpleNamespace(formatted=False, mounts=set())

    def disk():
        signatures = ({"type": "xfs", "label": LABEL, "uuid": "1", "offset": "0x0"},) * node.formatted
        return Disk("/dev/nvme0n1", "259:0", "Amazon EC2 NVMe Instance Storage", "S1", signatures=signatures)

    def unmount(*command):
        node.mounts.remove(command[-1])
        return 0, ""

    stand_ins = {
        disks: {"find": lambda wish, missing_ok=False: [disk()], "is_busy": lambda _: bool(node.mounts)},
        commands: {"run": unmount, "attempt": unmount},
        volume: {
            "require_programs": lambda *_: None,
            "build": lambda chosen: chosen,
            "start": lambda members: members[0],
            "make_file_system": lambda *_: setattr(node, "formatted", True),
            "erase": lambda chosen: setattr(node, "formatted", node.formatted and not chosen),
        },
        mount_point: {
            "mounted_at": lambda path: {"number": "259:0", "root": "/", "type": "xfs"} if path in node.mounts else None,
            "mount": lambda device, kind, path: node.mounts.add(path),
            **dict.fromkeys(("check_free", "lock", "is_locked", "make_folders"), lambda *_: None),
        },
    }
    for module, functions in stand_ins.items():
        for name, function in functions.items():
            monkeypatch.setattr(module, name, function)
    return node


def give_cache(path, **more):
    return cache_steps.perform({"wish": cache.parse({"path": path, **more}, "cache")})


def test_a_full_disk_fails_before_a_cache_is_formatted_or_unmounted(nvme, state):
    with full(state), pytest.raises((NodeError, OSError), match="No space left"):
        give_cache("/mnt/a")
    assert (nvme.formatted, nvme.mounts) == (False, set())
    give_cache("/mnt/a")
    with full(state), pytest.raises(NodeError, match="No space left"):
        give_cache("/mnt/a", state="absent")
    assert (nvme.formatted, nvme.mounts) == (True, {"/mnt/a"})


@pytest.mark.parametrize("earlier", [[], ["/mnt/a"]], ids=["made", "moved"])
def test_teardown_finds_a_cache_whose_run_was_killed(nvme, earlier):
    for path in earlier:
        give_cache(path)
    with killed_after(mount_point, "mount"):
        give_cache("/mnt/b")
    cache_steps.forget()
    assert (nvme.formatted, nvme.mounts) == (False, set())


def test_a_killed_move_is_finished(nvme):
    give_cache("/mnt/a")
    with killed_after(mount_point, "mount"):
        give_cache("/mnt/b")
    assert [give_cache("/mnt/b")["changed"] for _ in range(2)] == [True, False]
    assert nvme.mounts == {"/mnt/b"}
