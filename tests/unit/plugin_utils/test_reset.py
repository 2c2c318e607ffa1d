"""A GPU's reset, on the stand-ins for NVML and nvidia-smi. This process never holds the GPUs."""

import fcntl
import sys

import pynvml
import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import (
    applied,
    child,
    commands,
    driver,
    health,
    kernel_log,
    main,
    mig,
    mig_gpu,
    nvml,
    partition,
    power,
    reset,
)
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError

from lab.host import layout
from tests.unit.plugin_utils.test_records_first import killed_after, rules, state  # noqa: F401

DAEMON, FABRIC_MANAGER, DCGM = "nvidia-persistenced", "nvidia-fabricmanager", "nvidia-dcgm"
SLICES = {"1g.10gb": 2, "3g.40gb": 1}


class Systemd:
    """The node's services. The persistence daemon holds the lock that the stand-in for NVML looks for."""

    def __init__(self, control):
        self.control, self.running, self.stopped, self.broken = control, set(), [], set()

    def attempt(self, program, *arguments, seconds=None):
        if program != "systemctl":
            return 127, ""
        verb, *units = arguments
        if verb == "is-active":
            return 0, "\n".join("active" if unit in self.running else "inactive" for unit in units)
        if verb == "stop":
            self.stopped += units
            self.running -= set(units)
        else:
            self.running |= set(units) - self.broken
        fcntl.flock(self.control, fcntl.LOCK_EX if DAEMON in self.running else fcntl.LOCK_UN)
        return int(verb == "start" and not self.running.issuperset(units)), ""

    def start(self, *units):
        self.attempt("systemctl", "start", *units)


def install_nvidia_smi(folder):
    folder.mkdir(parents=True)
    (folder / "nvidia-smi").write_text(f"#!{sys.executable}\n{(layout.SOURCE / 'packages/nvidia-smi').read_text()}")
    (folder / "nvidia-smi").chmod(0o755)


@pytest.fixture(autouse=True)
def systemd(machine, state, tmp_path, monkeypatch):  # noqa: F811
    machine.fit("h100", "h100", initialise=False)
    install_nvidia_smi(tmp_path / "bin")
    (tmp_path / "kmsg").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(machine.library.parent))
    monkeypatch.setattr(kernel_log, "KMSG", str(tmp_path / "kmsg"))
    monkeypatch.setattr(reset, "RECORD", applied.RUN / "reset.json")
    monkeypatch.setattr(power, "RECORD", state / "power.json")
    monkeypatch.setattr(power, "OUTCOME", applied.RUN / "power.json")
    monkeypatch.setattr(driver, "sees_nvswitches", lambda: False)
    with (machine.dev / "nvidiactl").open() as control:
        systemd = Systemd(control)
        monkeypatch.setattr(commands, "attempt", systemd.attempt)
        monkeypatch.setattr(driver, "fabric_manager_runs", lambda: FABRIC_MANAGER in systemd.running)
        yield systemd


def gpus():
    return nvml.read(20)["gpus"]


def reset_first(seconds=60):
    reset.perform([gpus()[0]["uuid"]], seconds)


def break_gpu(machine, index, code=120):
    machine.fault(index, "xid", code)
    with open(kernel_log.KMSG, "a") as log:
        print(f"4,1,1000,-;NVRM: Xid (PCI:0000:{0x18 + 0x0E * index:02x}:00): {code}, text", file=log)


def past_faults():
    return [fault["before_reset"] for fault in kernel_log.faults_in(kernel_log.read())]


def actions():
    return [gpu["health"]["recovery_action"] for gpu in gpus()]


def settings():
    return power.found_settings(), partition.found_layout()


def divide():
    child.result(lambda: mig.converge(rules(SLICES), False), 20)


def limit_by_hand():
    power.set_back({gpu["uuid"]: {"limit_mw": 450_000, "persistence": True} for gpu in gpus()})


def test_only_the_named_gpu_is_reset_and_nothing_keeps_it_looking_bad(machine, systemd):
    systemd.start(DAEMON, DCGM)
    for index in (0, 1):
        break_gpu(machine, index)
        machine.fault(index, "ecc", 2)
    reset_first()
    keys = ("recovery_action", "uncorrected_errors", "remap_pending")
    assert [[gpu["health"][key] for key in keys] for gpu in gpus()] == [[0, 0, 0], [1, 2, 1]]
    assert past_faults() == [True, False]
    assert (systemd.stopped, systemd.running, reset.RECORD.exists()) == ([DAEMON, DCGM], {DAEMON, DCGM}, False)


def test_the_same_xid_after_a_reset_is_new_until_the_next_one(machine):
    for __ in range(2):
        break_gpu(machine, 0, 119)
        assert past_faults() == [False]
        reset_first()
        assert past_faults() == [True]


def test_a_failed_remapping_outlasts_a_reset(machine):
    machine.fault(0, "remap-failure")
    reset_first()
    assert gpus()[0]["health"]["remap_failed"]


@pytest.mark.parametrize("model", ["h100", "a100-80"])
def test_the_layout_the_limit_and_persistence_come_back_whoever_set_them(machine, model):
    machine.fit(model, model, initialise=False)
    divide()
    power.set_back({gpu["uuid"]: {"limit_mw": 300_000, "persistence": True} for gpu in gpus()})
    before, slices = settings(), [gpu["mig_devices"] for gpu in gpus()]
    reset_first()
    assert settings() == before
    assert gpus()[1]["mig_devices"] == slices[1]


def test_a_gpu_that_tells_no_settings_gets_those_of_our_records(machine, monkeypatch):
    divide()
    applied.write({"mig": rules(SLICES), "strategy": None, "replicas": 1, "replaced": None})
    power.change(500)
    before = settings()
    break_gpu(machine, 0)

    def unless_broken(call):
        def answer(handle):
            if health._recovery_action(handle):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_RESET_REQUIRED)
            return call(handle)

        return answer

    for name in ("nvmlDeviceGetMigMode", "nvmlDeviceGetPowerManagementLimit"):
        monkeypatch.setattr(pynvml, name, unless_broken(getattr(pynvml, name)))
    assert gpus()[0]["error"]
    reset_first()
    assert settings() == before


@pytest.mark.parametrize(
    ("model", "services", "stopped", "left"),
    [
        ("a100-80", [FABRIC_MANAGER], [FABRIC_MANAGER], [0, 0]),
        ("h100", [FABRIC_MANAGER], [], [0, 1]),
        ("h100", [], [], [0, 0]),
    ],
)
def test_nvswitches_can_tie_the_gpus_together(machine, systemd, monkeypatch, model, services, stopped, left):
    machine.fit(model, model, initialise=False)
    monkeypatch.setattr(driver, "sees_nvswitches", lambda: True)
    systemd.start(*services)
    for index in (0, 1):
        break_gpu(machine, index)
    reset_first()
    assert (actions(), systemd.stopped, systemd.running) == (left, stopped, set(services))
    assert past_faults() == [not action for action in left]


def test_it_waits_for_a_gpu_that_joins_the_fabric(monkeypatch):
    pauses = []
    monkeypatch.setattr(health, "_fabric", lambda gpu: "ready" if pauses.count(1) == 3 else "in progress")
    monkeypatch.setattr(reset.time, "sleep", pauses.append)
    reset_first()
    assert pauses.count(1) == 3


@pytest.mark.parametrize(
    ("obstacle", "seconds", "words"),
    [
        (lambda machine: machine.start_client(), 60, "00000000:18:00.0: In use by another client"),
        (lambda machine: machine.fault(0, "refuses-reset"), 60, "00000000:18:00.0: Not Supported"),
        (lambda machine: machine.fault(0, "reset-hangs"), 1, "did not finish the reset in 1 s"),
    ],
)
def test_after_a_refusal_the_node_is_as_it_was(machine, systemd, obstacle, seconds, words):
    divide()
    limit_by_hand()
    systemd.start(DCGM)
    before = settings()
    break_gpu(machine, 0)
    obstacle(machine)
    with pytest.raises(NodeError, match=words):
        reset_first(seconds)
    assert (settings(), systemd.running, past_faults(), actions()) == (before, {DCGM}, [False], [1, 0])
    assert all(process.poll() is None for process in machine.processes)


@pytest.mark.parametrize(
    ("obstacle", "words"),
    [
        (lambda machine: machine.start_client(gpus()[1]["uuid"]), "runs on a GPU"),
        (lambda machine: machine.fault(0, "lost"), "fallen off the bus"),
        (lambda machine: machine.fault(0, "xid", 79), "fallen off the bus"),
        (lambda machine: machine.fault(0, "swap"), "the node has no GPU GPU-"),
        (lambda machine: (machine.dev / "bin/nvidia-smi").unlink(), "nvidia-smi is not in"),
    ],
)
def test_a_hopeless_reset_stops_no_service(machine, systemd, obstacle, words):
    systemd.start(DAEMON)
    uuid = gpus()[0]["uuid"]
    obstacle(machine)
    with pytest.raises(NodeError, match=words):
        reset.perform([uuid], 60)
    assert systemd.stopped == []


@pytest.mark.parametrize(("vendor", "uuids", "words"), [("amd", ["0"], "only NVIDIA"), ("nvidia", [], "no GPU was")])
def test_a_request_that_cannot_be_met_is_refused(monkeypatch, vendor, uuids, words):
    monkeypatch.setattr(main, "_vendor", lambda: vendor)
    with pytest.raises(NodeError, match=words):
        main.perform({"id": "1", "work": "reset", "uuids": uuids, "seconds": 60})


def test_a_driver_that_still_asks_for_recovery_is_a_failure(machine):
    break_gpu(machine, 0, 154)
    with pytest.raises(NodeError, match="still has the recovery action 2"):
        reset_first()


def test_a_log_that_drops_the_note_is_a_failure(monkeypatch):
    monkeypatch.setattr(kernel_log, "KMSG", "/dev/null")
    with pytest.raises(NodeError, match="XIDs are still reported"):
        reset_first()


def test_one_failure_does_not_keep_the_rest_from_coming_back(systemd, monkeypatch):
    divide()
    limit_by_hand()
    systemd.start(DAEMON, DCGM)
    before = power.found_settings()
    systemd.broken = {DAEMON}
    monkeypatch.setattr(mig_gpu.MigGpu, "create", lambda *__: pynvml._nvmlCheckReturn(pynvml.NVML_ERROR_UNKNOWN))
    with pytest.raises(NodeError, match=f"not restored: GPU 0.*{DAEMON} does not start"):
        reset_first()
    assert (power.found_settings(), systemd.running) == (before, {DCGM})


@pytest.mark.parametrize(
    ("owner", "step"),
    [(reset, "write_json"), (commands, "run"), (reset, "_run_nvidia_smi"), (reset, "_restore_layout")],
)
def test_a_reset_that_is_killed_is_made_good_by_the_next(machine, systemd, owner, step):
    divide()
    limit_by_hand()
    systemd.start(DAEMON, DCGM)
    before = settings()
    break_gpu(machine, 0)
    with killed_after(owner, step):
        reset_first()
    reset_first()
    assert (settings(), systemd.running, past_faults()) == (before, {DAEMON, DCGM}, [True])


@pytest.mark.parametrize(("programs", "libraries"), [("operator/usr/bin", "operator/usr/lib64"), ("bin", "lib64")])
def test_nvidia_smi_is_that_of_the_operators_or_gkes_driver(machine, tmp_path, monkeypatch, programs, libraries):
    root = tmp_path / "driver"
    install_nvidia_smi(root / programs)
    (root / libraries).mkdir()
    (root / libraries / machine.library.name).symlink_to(machine.library)
    (tmp_path / "bin/nvidia-smi").write_text("#!/bin/sh\nexit 18\n")
    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setattr(driver, "CONTAINER_ROOT", root / "operator")
    monkeypatch.setattr(driver, "GKE_LIBRARY", root / "lib64" / machine.library.name)
    break_gpu(machine, 0)
    reset_first()
    assert actions() == [0, 0]
