"""What one simulated node is and says: 8 GPUs of 7 slices, and a pod on each GPU.

All of it follows from the node's number.
"""

import functools
import ipaddress

from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import counters

from tests.support import evidence

NETWORK = ipaddress.ip_network("10.79.0.0/16")
KUBELET_PORT = 10250
GPUS, SLICES = range(8), range(7)
DRIVER = evidence.DRIVER["loaded"]
MARK = "NUMBER"
READINGS = {
    **dict.fromkeys((counter.name for counter in counters.DEFAULTS), 0),
    **evidence.VALUES,
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 0.9,
}
# The families that verify asks Prometheus for.
STORED = ("DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION")


def name(number):
    return f"gpu-{number:04}"


def address(number):
    return str(NETWORK[number + 10])


def number_at(host):
    return int(ipaddress.ip_address(host)) - int(NETWORK[10])


def _uuid(number, gpu):
    return f"GPU-5e000000-0000-4000-8000-0000000{gpu}{number:0>4}"


def node(number):
    """As large as a real one, most of which is its labels and its list of images."""
    conditions = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    resources = {"cpu": "96", "memory": "1800Gi", "pods": "110"}
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{index}": "true" for index in range(30)}
    return {
        "metadata": {
            "name": name(number),
            "labels": {**labels, "kubernetes.io/hostname": name(number), "accelerator": "a100"},
        },
        "status": {
            "addresses": [{"type": "InternalIP", "address": address(number)}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
            "conditions": [
                {"type": kind, "status": status, "reason": f"Kubelet{kind}", "message": "kubelet is posting"}
                for kind, status in conditions.items()
            ],
            "capacity": resources,
            "allocatable": resources,
            "images": [
                {
                    "names": [f"example.invalid/image-{index}@sha256:{index:064}", f"example.invalid/image-{index}:1"],
                    "sizeBytes": 1,
                }
                for index in range(20)
            ],
        },
    }


def job(number, gpu):
    container = {
        "name": "main",
        "image": "example.invalid/job:1",
        "resources": {"limits": {"nvidia.com/gpu": len(SLICES)}},
    }
    spec = {
        "nodeName": name(number),
        "containers": [container],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    return {"metadata": {"name": f"job-{number}-{gpu}"}, "spec": spec}


@functools.cache
def _page(families):
    labels = [
        f'gpu="{gpu}",UUID="{_uuid(MARK, gpu)}",pci_bus_id="00000000:0{gpu}:00.0",'
        f'device="nvidia{gpu}",modelName="NVIDIA A100-SXM4-80GB",'
        f'GPU_I_PROFILE="1g.10gb",GPU_I_ID="{7 + index}",Hostname="gpu-{MARK}",DCGM_FI_DRIVER_VERSION="{DRIVER}",'
        f'container="main",namespace="jobs",pod="job-{MARK.lower()}-{gpu}"'
        for gpu in GPUS
        for index in SLICES
    ]
    return "".join(f"{family}{{{entry}}} {READINGS[family]}\n" for family in families for entry in labels).encode()


def page(number, families=tuple(READINGS)):
    return _page(families).replace(MARK.encode(), b"%04d" % number).replace(MARK.lower().encode(), b"%d" % number)


def _evidence(number, request, uids):
    def gpu(index):
        processes = [{"pid": 7, "name": "python", "pod_uid": uids[f"job-{number}-{index}"]}]
        uuid = _uuid(number, index)
        slices = [
            {"uuid": f"MIG-{part}{uuid[5:]}", "profile": "1g.10gb", "gpu_instance_id": 7 + part, "processes": processes}
            for part in SLICES
        ]
        identity = {
            "index": index,
            "uuid": uuid,
            "pci_bus_id": f"00000000:0{index}:00.0",
            "name": "NVIDIA A100-SXM4-80GB",
            "memory_mib": 81920,
        }
        return {
            **identity,
            "error": None,
            "mig_mode": "enabled",
            "mig_devices": slices,
            "processes": [],
            "health": evidence.HEALTH,
            "inventory": {**evidence.INVENTORY, "serial": f"16500000{number:04}{index}"},
        }

    gpus = list(map(gpu, GPUS))
    allocations = [
        {"pod_uid": uids[f"job-{number}-{entry['index']}"], "ids": [part["uuid"] for part in entry["mig_devices"]]}
        for entry in gpus
    ]
    space = {"total": 2**42, "free": 2**41, "free_inodes": 10**6}
    return {
        "nvml": {"error": None, "driver_version": DRIVER, "cuda_version": "13.0", "gpus": gpus},
        "driver": evidence.DRIVER,
        "kubelet": {"error": None, "root": "/var/lib/kubelet", "allocations": allocations},
        "cache": {
            **CONVERGED["cache plan"],
            "error": None,
            "path": "/mnt/gpu-cache",
            "write_error": None,
            "space": space,
            "throughput": None,
        },
        "plugin_config": {"flags": {"migStrategy": "single"}},
        "plugin_sees_gpus": bool(request.get("plugin_container")),
        "partition": {**CONVERGED["plan"], "error": None},
        "restore_error": None,
        "rdma": [evidence.port(f"mlx5_{index}") for index in GPUS],
        "uptime": 86400,
    }


CONVERGED = {
    "setup": {
        "kubelet_root": "/var/lib/kubelet",
        "toolkit": True,
        "handler": "nvidia",
        "named_nvidia": True,
        "replicas": 1,
    },
    "driver survey": {
        "loaded": DRIVER,
        "kernel": "6.1.0",
        "unheld": [],
        "owner": None,
        "needs": {},
        "refusal": None,
        "reboot_due": False,
    },
    "plan": {"gpus": [], "plugin_differs": False, "record_differs": False, "has_layout": True},
    "cache plan": {
        "changed": False,
        "mounted": True,
        "disks": ["S1", "S2"],
        "unused": [],
        "erased": [],
        "formatted": [],
        "refused": {},
        "filesystem": "xfs",
        "warnings": [],
    },
}


def answer(number, action, request, uids):
    """The node program's, on a node that needs nothing. `uids` is by a pod's name."""
    if action == "readings":
        return {
            "format": 1,
            "answers": {name: answer(number, name, question, uids) for name, question in request["questions"]},
        }
    return {"format": 1, **(_evidence(number, request, uids) if action == "evidence" else CONVERGED[action])}
