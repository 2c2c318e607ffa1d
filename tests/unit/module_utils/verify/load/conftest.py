import os
import shutil
import subprocess
import sys

import pytest

from lab.host import boot, build, cuda, layout
from lab.host.layout import DRIVER
from lab.host.system import run


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """A folder with the stand-ins for NVML and CUDA, and gpuctl."""
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("the stand-ins need Linux and gcc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "CACHE", tmp_path_factory.mktemp("libraries"))
        folder = build.nvml()
        shutil.copy(cuda.library(), folder)
    return folder


class Gpus:
    """A machine's GPUs. The programs that it runs find the stand-ins before any real library."""

    def __init__(self, libraries, folder):
        self.libraries, self.folder, self.dev = libraries, folder, folder / "dev"
        self.dev.mkdir()
        self.environment = {
            "PATH": os.environ["PATH"],
            "LAB_NVML_DEV": str(self.dev),
            "LD_LIBRARY_PATH": f"{folder}:{libraries}",
        }

    def control(self, *arguments):
        return run(self.libraries / "gpuctl", self.dev / "nvidiactl", *map(str, arguments))

    def fit(self, *models, driver=DRIVER):
        self.control("fit", 1, *models)
        self.uuids = [line.split()[1] for line in self.control("boot", driver).splitlines()]
        boot.make_gpu_files(self.dev, len(models))

    def partition(self, gpu, slices):
        """Makes slices of 1g, and returns their UUIDs."""
        code = f"""from pynvml import *
nvmlInit()
gpu = nvmlDeviceGetHandleByIndex({gpu})
nvmlDeviceSetMigMode(gpu, 1)
for slot in range({slices}):
    instance = nvmlDeviceCreateGpuInstance(gpu, nvmlDeviceGetGpuInstanceProfileInfo(gpu, 0).id)
    nvmlGpuInstanceCreateComputeInstance(instance, nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, 0, 0).id)
for slot in range(7):
    try: print(nvmlDeviceGetUUID(nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot)))
    except NVMLError: pass
"""
        done = self.run(sys.executable, "-c", code)
        assert not done.returncode, done.stderr
        return done.stdout.split()

    def drop_capabilities(self, *numbers):
        """1 is the right to change MIG, and 2 to watch it. A user's pod has neither."""
        for number in numbers:
            (self.dev / f"nvidia-caps/nvidia-cap{number}").unlink()

    def replace_cuda(self, version=DRIVER, change=("", "")):
        """With another driver's library, or one whose GPU does not compute what the kernel says."""
        source = cuda.KERNELS.read_text()
        assert change[0] in source
        cuda.compile_library(self.folder, version, source.replace(*change))

    def run(self, *command, **variables):
        environment = {**self.environment, **variables}
        return subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True, timeout=120, check=False
        )


@pytest.fixture
def gpus(libraries, tmp_path):
    return Gpus(libraries, tmp_path)
