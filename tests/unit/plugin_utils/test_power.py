"""The node's power limit, on the stand-in for NVML."""

import json

import pynvml
import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import (
    applied,
    child,
    driver,
    kubelet,
    leaving,
    partition,
    power,
)
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import kernel_modules, steps

from lab.host.system import run
from tests.unit.plugin_utils.test_records_first import (
    OURS,
    full,
    killed_after,
    layouts,
    lose_instances,
    state,  # noqa: F401
    wish,
)

# A pool whose MIG layout and plugin are another's.
OTHERS = {"mig": None, "strategy": None, "replicas": None, "owns_mig": False, "starts_new_nodes": False}


def handles():
    return [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]


def limits():
    return [pynvml.nvmlDeviceGetPowerManagementLimit(handle) / 1000 for handle in handles()]


def modes():
    return [pynvml.nvmlDeviceGetPersistenceMode(handle) for handle in handles()]


def refuse(*_arguments):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.fixture(autouse=True)
def folder(state, tmp_path, monkeypatch):  # noqa: F811
    """The node's /var/lib/gpufleet. The stand-in cannot set persistence mode, so a file for each GPU holds that."""
    monkeypatch.setattr(power, "RECORD", state / "power.json")
    monkeypatch.setattr(power, "OUTCOME", applied.RUN / "power.json")
    monkeypatch.setattr(power, "LATE_DRIVER_SECONDS", 0)

    def mode(handle):
        return tmp_path / f"persistence-{pynvml.nvmlDeviceGetUUID(handle)}"

    monkeypatch.setattr(pynvml, "nvmlDeviceGetPersistenceMode", lambda handle: int(mode(handle).exists()))
    monkeypatch.setattr(
        pynvml, "nvmlDeviceSetPersistenceMode", lambda handle, on: mode(handle).touch() if on else mode(handle).unlink()
    )
    return state


@pytest.fixture
def node(machine):
    """Its GPUs are in MIG mode, which a child could not turn on while this process holds them."""
    machine.fit("h100", "h100")
    lose_instances()
    return machine


def unload_driver(machine):
    run(machine.gpuctl, machine.dev / "nvidiactl", "boot")
    for path in machine.dev.glob("persistence-*"):
        path.unlink()


def reboot(machine):
    unload_driver(machine)
    for path in applied.RUN.iterdir():
        path.unlink()


def test_the_plan_writes_nothing_and_says_what_the_change_does(node):
    planned = power.plan(500)
    assert (limits(), modes(), power.RECORD.exists()) == ([700, 700], [0, 0], False)
    assert power.change(500) == planned
    assert (limits(), modes(), len(planned["gpus"])) == ([500, 500], [1, 1], 2)
    assert power.plan(500) == {"gpus": [], "recorded_watts": 500, "record_differs": False, "errors": []}


@pytest.mark.parametrize(
    ("models", "watts", "words"),
    [
        (["h100"], 199, "accepts 200 to 700 W"),
        (["h100"], 701, "accepts 200 to 700 W"),
        (["h100", "t4"], 500, r"GPU 1 \(Tesla T4\) accepts 60 to 70 W"),
        (["a10-vgpu"], 100, "does not support a power limit"),
    ],
)
def test_a_limit_that_one_gpu_cannot_take_is_refused_before_any_write(machine, models, watts, words):
    machine.fit(*models)
    with pytest.raises(NodeError, match=words) as refused:
        power.change(watts)
    assert (refused.value.details, power.RECORD.exists(), any(modes())) == ({"invalid": True}, False, False)


@pytest.mark.parametrize("watts", [200, 700])
def test_the_ends_of_the_range_are_taken(node, watts):
    power.change(watts)
    assert limits() == [watts] * 2


def test_each_gpu_gets_back_what_our_first_change_replaced(node):
    pynvml.nvmlDeviceSetPowerManagementLimit(handles()[1], 650_500)
    pynvml.nvmlDeviceSetPersistenceMode(handles()[1], 1)
    with killed_after(pynvml, "nvmlDeviceSetPowerManagementLimit"):
        power.change(500)
    power.change(400)
    assert power.own_limit() == {"watts": 400, "obstacle": None}
    assert (limits(), power.RECORD in leaving._files(None)) == ([400, 400], True)
    power.put_back()
    assert (limits(), modes(), power.own_limit()) == ([700, 650.5], [0, 1], None)


def test_a_full_disk_stops_a_change_and_not_the_restore(node, folder):
    with full(folder), pytest.raises(NodeError, match="Free some space"):
        power.change(500)
    assert limits() == [700, 700]
    power.change(500)
    reboot(node)
    with full(folder):
        partition.restore(OTHERS)
    assert limits() == [500, 500]


@pytest.mark.parametrize("described", [{}, {"power_limit_watts": 300}])
def test_a_reboot_brings_back_the_recorded_limit_whatever_the_description(node, described):
    power.change(500)
    reboot(node)
    partition.restore({**OTHERS, **described})
    assert (limits(), modes(), power.restore_error()) == ([500, 500], [1, 1], None)


def test_a_new_node_has_its_limit_before_the_plugin_may_start(node, monkeypatch):
    seen = {}
    monkeypatch.setattr(partition, "write_json", lambda path, content: seen.update({path: limits()}))
    partition.restore({**wish(OURS), "power_limit_watts": 500})
    assert (seen[partition.OUTCOME], layouts()) == ([500, 500], [OURS] * 2)


def test_a_node_that_served_before_the_setting_waits_for_site(node):
    partition.restore(OTHERS)
    reboot(node)
    partition.restore({**OTHERS, "power_limit_watts": 500})
    assert (limits(), power.RECORD.exists()) == ([700, 700], False)


def test_a_new_node_with_a_job_waits_for_site(node, monkeypatch):
    monkeypatch.setattr(kubelet, "has_live_allocation", lambda: True)
    partition.restore({**OTHERS, "power_limit_watts": 500})
    assert (limits(), power.RECORD.exists()) == ([700, 700], False)


def test_a_new_node_that_cannot_take_the_limit_gets_its_layout(node):
    assert partition.restore({**wish(OURS), "power_limit_watts": 900}) == {"error": None}
    assert (layouts(), power.RECORD.exists()) == ([OURS] * 2, False)
    assert "200 to 700 W" in power.restore_error()
    power.change(500)
    assert power.restore_error() is None


def test_a_damaged_record_does_not_keep_the_layout_away(node, folder):
    folder.mkdir()
    power.RECORD.write_text("{")
    assert (partition.restore(wish(OURS)), layouts()) == ({"error": None}, [OURS] * 2)
    assert "power.json is damaged" in power.restore_error()


def test_a_record_of_a_later_release_is_not_overwritten(node, folder):
    folder.mkdir()
    power.RECORD.write_text(json.dumps({"format": 2}))
    with pytest.raises(NodeError, match="has format 2"):
        power.change(500)
    assert limits() == [700, 700]


def test_a_driver_that_comes_after_the_plugin_was_let_go_gets_the_limit(node, monkeypatch):
    def no_driver():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    def load(_seconds):
        assert partition.OUTCOME.exists()
        monkeypatch.setattr(pynvml, "nvmlInit", initialise)
        versions.update(loaded="580", library="580")

    initialise, versions = pynvml.nvmlInit, {"loaded": None, "library": None}
    monkeypatch.setattr(pynvml, "nvmlInit", no_driver)
    monkeypatch.setattr(driver, "versions", lambda: versions)
    monkeypatch.setattr(power, "LATE_DRIVER_SECONDS", 60)
    monkeypatch.setattr(power.time, "sleep", load)
    partition.restore({**OTHERS, "power_limit_watts": 500})
    assert (limits(), power.restore_error()) == ([500, 500], None)


@pytest.mark.parametrize(
    ("desired", "services", "mode_after_teardown"), [(None, [], 0), (OTHERS, [kernel_modules.PERSISTENCE], 1)]
)
def test_the_limit_comes_back_after_a_reload_of_the_driver(node, monkeypatch, desired, services, mode_after_teardown):
    versions = {"loaded": "550", "on_disk": "580"}

    def reload():
        versions["loaded"] = "580"
        unload_driver(node)

    monkeypatch.setattr(driver, "versions", lambda: dict(versions))
    monkeypatch.setattr(driver, "loaded_kind", lambda: "open")
    monkeypatch.setattr(driver, "kind_on_disk", lambda: "open")
    monkeypatch.setattr(kernel_modules, "reload", reload)
    monkeypatch.setattr(kernel_modules, "start_services", lambda names: None)
    power.change(500)
    steps._activate({"version": "580", "partition": desired}, services, [])
    assert (versions["loaded"], limits(), modes()) == ("580", [500, 500], [1, 1])
    power.put_back()
    assert (limits(), modes()) == ([700, 700], [mode_after_teardown] * 2)


def test_the_limit_comes_back_with_a_new_layout(node):
    power.change(500)
    pynvml.nvmlDeviceSetPowerManagementLimit(handles()[0], 700_000)
    partition.change(wish(OURS), False)
    assert limits() == [500, 500]


def test_another_limit_is_no_change_of_the_layout(node):
    partition.restore({**wish(OURS), "power_limit_watts": 500})
    plan = partition.differences({**wish(OURS), "power_limit_watts": 400})
    assert (plan["gpus"], plan["plugin_differs"], plan["record_differs"]) == ([], False, False)


def test_a_lost_gpu_does_not_stop_the_others_and_keeps_the_record_for_a_later_teardown(node):
    node.fault(0, "lost")
    done = power.change(500)
    assert [gpu["index"] for gpu in done["gpus"]] == [1]
    assert done["errors"] == [f"GPU 0: {'. '.join(child.HINTS[pynvml.NVML_ERROR_GPU_IS_LOST])}"]
    assert "fallen off the bus" in power.own_limit()["obstacle"]
    with pytest.raises(NodeError, match="GPU 0"):
        power.put_back()
    assert power.RECORD.exists()


def test_a_limit_that_will_not_last_is_reported(node, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceSetPersistenceMode", refuse)
    done = power.change(500)
    assert (limits(), done["gpus"][0]["after"]) == ([500, 500], {"limit_mw": 500_000, "persistence": False})
    assert "GPU 0 loses its limit when it is idle" in done["errors"][0]


def test_a_limit_that_nvml_refuses_is_no_change(node, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceSetPowerManagementLimit", refuse)
    done = power.change(500)
    assert (done["gpus"], len(done["errors"])) == ([], 2)
