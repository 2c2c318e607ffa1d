import json
import threading

import pytest

from lab.host.system import wait_until
from tests.support import lab
from tests.support.drivers import (
    BROKEN,
    NEW,
    NO_VERDICT,
    NODES,
    OLD,
    Watcher,
    annotation,
    loaded,
    on,
    packages,
    started,
)


@pytest.mark.slow
def test_check_mode_gives_the_plan_and_writes_nothing(fleet):
    lab.start_job("trainer", "gpu-1")
    before = lab.writes(), on("gpu-1", "find", "/var/cache", "/var/lib/apt", "/var/tmp", "-type", "f")
    output = fleet.play("upgrade", "--check", version=NEW).text
    assert f"gpu-2: driver {OLD} -> {NEW} (open); no reboot" in output
    assert output.index("gpu-2: idle") < output.index("gpu-3: idle") < output.index("gpu-1: busy; pods jobs/trainer")
    assert (lab.writes(), on("gpu-1", "find", "/var/cache", "/var/lib/apt", "/var/tmp", "-type", "f")) == before


def test_the_broken_version_stops_at_the_canary_and_is_rolled_back_with_no_repository(fleet):
    def cut_off_the_repository(node, phase):
        if phase == "drained":
            lab.ctl("fault", node, "repository-down")

    before = [(packages(node), started(node)) for node in NODES]
    with Watcher(cut_off_the_repository) as watcher:
        output = fleet.play("upgrade", version=BROKEN, upgrade_max_unavailable=3, ok=False).text
    assert "Failed to fetch" in on("gpu-1", "apt-get", "update", ok=None)
    lab.ctl("heal", "gpu-1")
    assert (watcher.touched, lab.cordoned(), loaded()) == (["gpu-1"], ["gpu-1"], [OLD] * 3)
    assert [(packages(node), started(node)) for node in NODES] == before
    assert "gpu-1 failed: CUDA does not run on gpu-1" in output
    assert f"It was rolled back, and it runs driver {OLD}" in output
    assert f"gpu-1 {OLD} 6.1.0-40-amd64 cordoned, failed" in output
    assert list(annotation("gpu-1", "driver")["failed"]) == [BROKEN]
    assert (
        f"Driver {BROKEN} failed on gpu-1" in fleet.play("upgrade", version=BROKEN, only_nodes="gpu-2", ok=False).text
    )


def test_a_rolling_upgrade_keeps_the_budget_and_anothers_cordon(fleet):
    lab.kubectl("cordon", "gpu-3")
    before = [started(node) for node in NODES]
    with Watcher() as watcher:
        output = fleet.play("upgrade", version=NEW, upgrade_max_unavailable=2).text
    assert (watcher.most_out, sorted(watcher.touched), lab.cordoned(), loaded()) == (2, NODES, ["gpu-3"], [NEW] * 3)
    lab.kubectl("uncordon", "gpu-3")
    assert [started(node) for node in NODES] == before
    assert {version for node in NODES for name, (version, _) in packages(node).items() if "container" not in name} == {
        f"{NEW}-1"
    }
    assert {state for node in NODES for _, state in packages(node).values()} == {"hi"}
    assert f"gpu-1, gpu-2, gpu-3 {OLD} -> {NEW}" in output
    assert [(check["id"], check["node"]) for check in fleet.findings()] == [("node.ready", "gpu-3")]
    assert sum(device["profile"] == "3g.40gb" for device in fleet.report()["devices"]) == 6


def end_leases():
    """As 30 s of waiting would."""
    path = ("configmap/gpufleet-maintenance", "--namespace=gpufleet-system")
    ledger = json.loads(lab.get(*path)["data"]["ledger.json"])
    ledger["slots"] = {node: {**slot, "expires": 0} for node, slot in ledger["slots"].items()}
    lab.kubectl("patch", *path, "--patch", json.dumps({"data": {"ledger.json": json.dumps(ledger)}}))


def kill_in(phase, node, start, ready=lambda: True):
    reached = threading.Event()
    with Watcher(lambda *seen: seen == (node, phase) and reached.set()):
        run = start()
        wait_until(lambda: reached.wait(0.3) or run.poll() is not None, f"the phase {phase}", 240, pause=0)
        assert run.poll() is None, run.stdout.read()
        wait_until(ready, "the moment")
        lab.kill_tree(run.pid)
        run.communicate()
    assert (annotation(node, "maintenance")["phase"], lab.cordoned()) == (phase, [node])
    end_leases()


@pytest.mark.slow
def test_a_run_killed_in_each_phase_is_finished_by_running_it_again(fleet):
    def start():
        return fleet.start("upgrade", NO_VERDICT, version=OLD, only_nodes="gpu-3", upgrade_wait_for_jobs="5m")

    def building():
        return "dkms" in on("gpu-3", "ps", "-e")

    lab.start_job("trainer", "gpu-3")
    kill_in("cordoned", "gpu-3", start)
    lab.kubectl("delete", "--namespace=jobs", "pod/trainer")
    kill_in("drained", "gpu-3", start)
    lab.ctl("fault", "gpu-3", "dkms-hangs")
    kill_in("changing", "gpu-3", start, building)
    # The library is the new one and the module the old one, and the installation lives on without its SSH session.
    on("gpu-3", "pkill", "--full", "^sshd: ops", ok=None)
    assert (building(), loaded()[2], packages("gpu-3")["libnvidia-ml1"][0]) == (True, NEW, f"{OLD}-1")
    lab.ctl("heal", "gpu-3")
    kill_in("changed", "gpu-3", start)
    assert "gpu-3: resumes from changed" in lab.finish(start()).text
    assert (lab.cordoned(), loaded()) == ([], [NEW, NEW, OLD])


@pytest.mark.slow
def test_a_run_killed_while_it_goes_back_keeps_the_way_back(fleet):
    def start():
        return fleet.start("upgrade", version=BROKEN, only_nodes="gpu-1")

    kill_in("reverting", "gpu-1", start)
    assert loaded()[0] == BROKEN
    assert f"It was rolled back, and it runs driver {NEW}" in lab.finish(start(), ok=False).text
    fleet.play("upgrade", NO_VERDICT, version=NEW, only_nodes="gpu-1")
    assert (lab.cordoned(), loaded()[0]) == ([], NEW)
