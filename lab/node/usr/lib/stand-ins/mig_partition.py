"""Stands in for what AKS does on a MIG node.

That is `cut PROFILE` at every boot, and `reboot` once, after the kubelet's first start.
"""

import subprocess
import sys
import time
from pathlib import Path

import pynvml

# NVIDIA's profile id, and the instances on each GPU.
PROFILES = {"MIG1g": (19, 7), "MIG2g": (14, 3), "MIG3g": (9, 2), "MIG4g": (5, 1), "MIG7g": (0, 1)}
# nvidia-smi takes its time, and the kubelet does not wait for it.
CUT_SECONDS = 10
# On AKS it is a minute.
REBOOT_SECONDS = 30
REBOOTED = Path("/opt/azure/rebooted")
SCHEDULE = Path("/run/systemd/shutdown/scheduled")
HOLDER = "import pynvml, sys; pynvml.nvmlInit(); print(flush=True); sys.stdin.read()"


def _enable_mig(gpu: object) -> None:
    if pynvml.nvmlDeviceGetArchitecture(gpu) != pynvml.NVML_DEVICE_ARCH_AMPERE:
        pynvml.nvmlDeviceSetMigMode(gpu, pynvml.NVML_DEVICE_MIG_ENABLE)
        return
    # Azure lets no guest reset an A100, so its mode stays pending. Here, a second client has that effect.
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        pynvml.nvmlDeviceSetMigMode(gpu, pynvml.NVML_DEVICE_MIG_ENABLE)


def cut(name: str) -> None:
    profile, count = PROFILES[name]
    whole = getattr(pynvml, f"NVML_COMPUTE_INSTANCE_PROFILE_{name[3]}_SLICE")
    pynvml.nvmlInit()
    gpus = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    for gpu in gpus:
        _enable_mig(gpu)
    if not all(pynvml.nvmlDeviceGetMigMode(gpu)[0] for gpu in gpus):
        sys.exit("No MIG-enabled devices found.")
    time.sleep(CUT_SECONDS)
    for gpu in gpus:
        for _ in range(count):
            instance = pynvml.nvmlDeviceCreateGpuInstance(gpu, profile)
            compute = pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, whole, 0)
            pynvml.nvmlGpuInstanceCreateComputeInstance(instance, compute.id)


def reboot() -> None:
    """As `shutdown -r` does through logind, which the lab's nodes lack."""
    if REBOOTED.exists():
        return
    for path in (REBOOTED, SCHEDULE):
        path.parent.mkdir(parents=True, exist_ok=True)
    REBOOTED.touch()
    SCHEDULE.write_text(f"USEC={(time.time() + REBOOT_SECONDS) * 1e6:.0f}\nWARN_WALL=1\nMODE=reboot\n")
    time.sleep(REBOOT_SECONDS)
    subprocess.run(["systemctl", "reboot", "--no-block"], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "cut":
        cut(sys.argv[2])
    else:
        reboot()
