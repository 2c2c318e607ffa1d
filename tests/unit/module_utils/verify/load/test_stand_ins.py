"""What the stand-ins for dcgmproftester and the container toolkit do as their originals."""

import importlib.util
import sys

import pytest

from lab.host.layout import SOURCE


def dcgmproftester(gpus):
    code = "import sys; sys.argv[0] = 'dcgmproftester13'; from lab.images.cuda_load import main; main()"
    return gpus.run(
        sys.executable, "-c", code, "--no-dcgm-validation", "-t", 1004, "-d", 0, PYTHONPATH=str(SOURCE.parent)
    )


def test_dcgmproftester_starts_on_a_slice_only_with_privilege(gpus):
    gpus.fit("h100")
    gpus.partition(0, 1)
    assert dcgmproftester(gpus).returncode == 0
    gpus.drop_capabilities(1, 2)
    done = dcgmproftester(gpus)
    assert (done.returncode, done.stderr) == (1, "CacheManager Init Failed. Error: -17\n")


def test_dcgmproftester_drops_a_vgpu_and_passes(gpus):
    gpus.fit("a10-vgpu")
    done = dcgmproftester(gpus)
    assert (done.returncode, done.stdout, done.stderr) == (
        0,
        "All Tests Passed.\n",
        "Virtualization mode 2 is unsupported.\n",
    )


@pytest.fixture
def toolkit(libraries, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("add_gpus", SOURCE / "node/usr/lib/stand-ins/add_gpus.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    files = {"utility": str(libraries / "libnvidia-ml.so.1"), "compute": str(libraries / "libcuda.so.1")}
    monkeypatch.setattr(module, "LIBRARY_OF_CAPABILITY", files)
    monkeypatch.setattr(module, "DRIVER_ROOT", "")
    return module


@pytest.mark.parametrize(
    ("asked", "has_cuda"), [(None, False), ("utility", False), ("compute,utility", True), ("all", True)]
)
def test_the_toolkit_gives_cuda_only_with_the_compute_capability(toolkit, asked, has_cuda):
    given = toolkit.libraries_for({"NVIDIA_DRIVER_CAPABILITIES": asked} if asked else {})
    assert any(path.endswith("libcuda.so.1") for path in given) == has_cuda


@pytest.mark.parametrize(
    ("version", "honours"), [((1, 17, 8), True), ((1, 18, 0), False), ((1, 20, 0), False), ((1, 20, 1), True)]
)
def test_some_toolkits_ignore_the_request_to_watch_mig(toolkit, version, honours):
    given = toolkit.mig_capabilities({"NVIDIA_MIG_MONITOR_DEVICES": "all"}, True, version)
    assert given == ["/dev/nvidia-caps/nvidia-cap2"] * honours
