"""The cluster and its nodes as one flat map, read without the collection."""

import json

from tests.support import lab

# They change by themselves.
RESTLESS = ("events", "events.events.k8s.io", "leases.coordination.k8s.io", "componentstatuses")
MIG = """
import ctypes as c
nvml = c.CDLL("libnvidia-ml.so.1")
count, gpu, part, now, later = c.c_uint(), c.c_void_p(), c.c_void_p(), c.c_uint(), c.c_uint()
assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetCount_v2(c.byref(count)) == 0
for index in range(count.value):
    assert nvml.nvmlDeviceGetHandleByIndex_v2(index, c.byref(gpu)) == 0
    assert nvml.nvmlDeviceGetMigMode(gpu, c.byref(now), c.byref(later)) == 0
    slices = sum(nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot, c.byref(part)) == 0 for slot in range(7))
    print(f"GPU {index}: mode {now.value}, pending {later.value}, {slices} slices")
"""
READINGS = {
    "mig": f"python3 -c '{MIG}'",
    "mounts": "findmnt --raw --noheadings --output=TARGET,FSTYPE | grep ^/mnt; ls /mnt",
    "disks": "test ! -e /dev/disk/by-id/nvme-spare || wipefs /dev/disk/by-id/nvme-spare",
    "holds": "apt-mark showhold",
    "packages": "dpkg-query --show | md5sum",
    "runtime": "containerd config dump | md5sum",
    "settings": (
        "find /etc/containerd /etc/nvidia-container-runtime /etc/apt /etc/systemd /etc/modprobe.d /etc/fstab -type f"
        " 2>/dev/null | sort | xargs md5sum"
    ),
    "files": (
        "find /var/lib/gpufleet /var/cache/gpufleet /run/gpufleet /run/gpufleet-job -maxdepth 1 2> /dev/null | sort"
    ),
}


def _objects():
    kinds = [
        kind for kind in lab.kubectl("api-resources", "--verbs=list", "--output=name").split() if kind not in RESTLESS
    ]
    text = lab.kubectl("get", ",".join(kinds), "--all-namespaces", "--output=json")
    # Warnings of deprecated kinds stand around it.
    for item in json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]["items"]:
        metadata = item["metadata"]
        name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
        content = {key: value for key, value in item.items() if key not in ("metadata", "status")}
        yield (
            f"{item['kind']} {name}",
            {**content, **{key: metadata.get(key) for key in ("uid", "labels", "annotations", "deletionTimestamp")}},
        )


def _node(name):
    output = lab.run(
        lab.CHECKOUT / "lab/ctl",
        "shell",
        name,
        "sh",
        "-c",
        "".join(f"{script}; echo @@\n" for script in READINGS.values()),
        quiet=True,
    ).raw
    return {f"{name} {key}": text.strip() for key, text in zip(READINGS, output.split("@@")[:-1], strict=True)}


def take():
    return dict(_objects()) | {key: value for name in lab.GPU_NODES for key, value in _node(name).items()}


def differences(before, after):
    """All of them, each as what it was and what it is."""
    return {
        key: (before.get(key), after.get(key)) for key in sorted({*before, *after}) if before.get(key) != after.get(key)
    }
