import json
import shutil
import subprocess
import sys

from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import driver

# In a process of its own, since this one has the library loaded already.
PROGRAM = """import json, pathlib, sys
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import driver, nvml
driver.CONTAINER_ROOT = pathlib.Path(sys.argv[1])
print(json.dumps(nvml.read(20)))"""


def test_the_library_of_a_driver_container_is_loaded_and_judged(machine, tmp_path, monkeypatch):
    machine.fit("h100", initialise=False)
    folder = tmp_path / "driver/usr/lib/x86_64-linux-gnu"
    folder.mkdir(parents=True)
    shutil.copy(machine.library, folder / "libnvidia-ml.so.580.105.08")
    (folder / "libnvidia-ml.so.1").symlink_to("libnvidia-ml.so.580.105.08")
    answer = json.loads(
        subprocess.check_output(
            [sys.executable, "-c", PROGRAM, tmp_path / "driver"],
            env={"PYTHONPATH": ":".join(sys.path), "LAB_NVML_DEV": str(tmp_path)},
        )
    )
    assert (answer["error"], len(answer["gpus"])) == (None, 1)
    monkeypatch.setattr(driver, "CONTAINER_ROOT", tmp_path / "driver")
    monkeypatch.setattr(driver, "module_field", lambda name: "535.1.2")
    assert (driver.versions()["library"], driver.versions()["on_disk"]) == ("580.105.08", None)
