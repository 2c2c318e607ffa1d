import pynvml
import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import mig_layout
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import mig, nvml
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.mig_gpu import MigGpu

from tests.support.geometry import LAYOUTS


def converge(layout, check_mode=False, config_file=None):
    return mig.converge(mig_layout.rules(layout, config_file, "layout"), check_mode)


def devices(index=0):
    """By UUID, from the names that NVML gives them."""
    return {
        pynvml.nvmlDeviceGetUUID(device): pynvml.nvmlDeviceGetName(device).rpartition(" ")[2]
        for device in MigGpu(index).devices()
    }


def spelled_out(layout):
    return sorted(name for name, count in layout.items() for _ in range(count))


@pytest.mark.parametrize("model", ["a100-80", "h100"])
@pytest.mark.parametrize("from_empty", [True, False])
def test_all_127_layouts_are_created_with_no_failed_call(machine, monkeypatch, model, from_empty):
    machine.fit(model)
    changes = []

    def watched(name, call):
        def watch(*arguments):
            changes.append(f"{name} failed")
            result = call(*arguments)
            changes[-1] = name
            return result

        return watch

    for name in [name for name in dir(pynvml) if name.startswith("nvml") and ("Create" in name or "Destroy" in name)]:
        monkeypatch.setattr(pynvml, name, watched(name, getattr(pynvml, name)))
    assert len(LAYOUTS) == 127
    for layout in LAYOUTS:
        if from_empty:
            converge("disabled")
        converge(layout)
        assert sorted(devices().values()) == spelled_out(layout)
        assert not converge(layout)["changed"]
    assert "nvmlDeviceCreateGpuInstanceWithPlacement" in changes
    assert not [name for name in changes if name.endswith("failed")]


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ("a100-40", {"1g.10gb": 4}),
        ("a30", {"1g.6gb": 2, "2g.12gb": 1}),
        ("h200", {"3g.71gb": 1, "1g.18gb": 2, "2g.35gb": 1}),
        ("rtx-pro-6000", {"1g.24gb+gfx": 2, "2g.48gb-me": 1}),
        ("h100", {"1c.3g.40gb": 3, "4g.40gb": 1}),
    ],
)
def test_each_family_takes_its_own_profiles(machine, model, layout):
    machine.fit(model)
    assert converge(layout, check_mode=True)["changed"]
    assert not MigGpu(0).is_enabled()
    converge(layout)
    assert sorted(devices().values()) == spelled_out(layout)
    assert not converge(layout)["changed"]


def test_an_instance_in_use_is_kept_and_planned_around(machine):
    machine.fit("h100")
    converge({"1g.10gb": 7})
    before = devices()
    busy = list(before)[4]
    machine.start_client(busy)
    converge({"1g.10gb": 5, "2g.20gb": 1})
    assert len(before.keys() & devices().keys()) == 5
    assert busy in devices()
    before = devices()
    for layout in ({"7g.80gb": 1}, "disabled"):
        with pytest.raises(NodeError, match="in use"):
            converge(layout)
    assert devices() == before


@pytest.mark.parametrize(
    ("layout", "message"), [({"1g.5gb": 7}, "has no profile 1g.5gb"), ({"4g.40gb": 2}, "does not fit")]
)
def test_one_gpu_that_cannot_do_it_means_no_change_to_any(machine, layout, message):
    machine.fit("a100-40", "h100")
    with pytest.raises(NodeError, match=rf"GPU 1 \(NVIDIA H100.*{message}.*2 x 3g.40gb"):
        converge([{"devices": [0], "layout": {"1g.5gb": 7}}, {"devices": [1], "layout": layout}])
    assert not MigGpu(0).is_enabled()


@pytest.mark.parametrize("earlier", [{"1g.10gb": 7}, "disabled"])
def test_a_creation_that_fails_half_way_is_undone_on_every_gpu(machine, earlier):
    machine.fit("h100", "h100")
    converge(earlier)
    machine.fault(1, "failing-creation", 2)
    with pytest.raises(NodeError, match=r"GPU 1: .*The previous layout was restored"):
        converge({"3g.40gb": 2})
    assert not converge(earlier, check_mode=True)["changed"]


def test_a_pending_mode_is_never_success(machine):
    machine.fit("a100-80")
    machine.start_client()
    for _ in range(2):
        with pytest.raises(NodeError, match="pending") as refusal:
            converge({"1g.10gb": 7})
        assert refusal.value.details["reboot_required"]
    assert converge("disabled")["changed"]
    assert MigGpu(0).modes() == (False, False)


def test_an_old_driver_is_planned_once_the_mode_is_on(machine):
    machine.fit("a100-80")
    machine.fault(0, "old-driver")
    assert not converge({"1g.10gb": 7}, check_mode=True)["gpus"][0]["planned"]
    with pytest.raises(NodeError, match="does not fit"):
        converge({"1g.10gb": 8})
    assert not MigGpu(0).is_enabled()
    converge({"1g.10gb": 7})
    assert len(devices()) == 7


def test_a_gpu_without_mig_is_skipped_under_all_and_an_error_by_index(machine):
    machine.fit("t4", "h100")
    assert [gpu["changed"] for gpu in converge({"7g.80gb": 1})["gpus"]] == [False, True]
    with pytest.raises(NodeError, match=r"GPU 0 .* does not support MIG"):
        converge([{"devices": [0], "layout": {"7g.80gb": 1}}])
    with pytest.raises(NodeError, match="names GPU 2, and the node has 2"):
        converge([{"devices": [2], "layout": "disabled"}])


@pytest.mark.parametrize("model", ["a100-40", "a100-80", "a30", "h100", "h200", "rtx-pro-6000"])
def test_mig_parteds_own_balanced_layout_fits_each_gpu(machine, captures, model):
    machine.fit(model)
    converge("all-balanced", config_file=str(captures / "mig-parted/config-default.yaml"))
    assert len(devices()) in (3, 4)


def test_reading_survives_a_lost_and_a_hanging_gpu(machine):
    machine.fit("h100", "h100", "t4", initialise=False)
    machine.fault(0, "lost")
    machine.fault(1, "hangs")
    read = nvml.read(1)
    lost, hanging, working = read["gpus"]
    assert read["timed_out"]
    assert "fallen off the bus" in lost["error"]
    assert "did not answer" in hanging["error"]
    assert [(gpu["cause"], gpu["remedy"]) for gpu in (lost, hanging)] == [
        ("the GPU has fallen off the bus", "Reboot the node, and replace the GPU if it stays lost."),
        ("NVML did not answer in 1 s", "Look at dmesg, and reboot the node."),
    ]
    assert "cause" not in working
    assert (working["error"], working["mig_mode"], working["processes"]) == (None, None, [])


def test_a_driver_that_is_not_loaded_is_named(machine):
    assert "kernel module is not loaded" in nvml.read(5)["error"]
