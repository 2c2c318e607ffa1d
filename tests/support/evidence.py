"""The evidence of a healthy node, for a test to break."""

from ansible_collections.gpufleet.cluster.plugins.module_utils._fleet.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Evidence, Stored

WITNESS = "DCGM_FI_DEV_GPU_TEMP"


def node(name="n1", ready=True, cordoned=False, gpus=2, labels=None, annotations=None, taints=()):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}], "allocatable": {"nvidia.com/gpu": str(gpus)}}
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"unschedulable": cordoned, "taints": list(taints)}, "status": status}


def pod(name):
    container = {"name": "main", "image": "job", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    return {"metadata": {"name": name, "namespace": "ml", "uid": f"uid-{name}"}, "spec": {"containers": [container]}, "status": {"phase": "Running"}}


def labels_for(named, **more):
    """`named` has a list of pods for each GPU."""
    return [
        {"gpu": str(index), "UUID": f"GPU-{index}", **more, **({"namespace": "ml", "pod": name} if name else {})}
        for index, names in enumerate(named)
        for name in names or [None]
    ]


def page(named):
    return "".join(WITNESS + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "} 40\n" for labels in labels_for(named))


def evidence(allocated=(["a"], []), running=None, exported=None, stored=None, live=None, **changes):
    """Each link follows the one before, unless it is given."""
    running, exported = running or allocated, exported or allocated
    gpus = [
        {
            "index": index,
            "uuid": f"GPU-{index}",
            "name": "NVIDIA A100-SXM4-80GB",
            "error": None,
            "mig_mode": "disabled",
            "mig_devices": [],
            "processes": [{"pid": 7, "name": "python", "pod_uid": name and f"uid-{name}"} for name in names],
        }
        for index, names in enumerate(running)
    ]
    allocations = [{"pod_uid": f"uid-{name}", "ids": [f"GPU-{index}::0"]} for index, names in enumerate(allocated) for name in names]
    host = {
        "nvml": {"error": None, "driver_version": "580.105.08", "gpus": gpus},
        "kubelet": {"error": None, "root": "/data/kubelet", "allocations": allocations},
        "plugin_config": {},
        "partition": None,
    }
    fields = {
        "pool": Pool("training", {}),
        "node": node(gpus=len(gpus)),
        "pods": [pod(name) for name in sorted({name for names in allocated for name in names} if live is None else live)],
        "host": host,
        "scrape": scrape.parse(page(exported)),
        "stored": Stored({WITNESS: scrape.by_device(labels_for(stored or exported, job="gpu", instance="10.0.0.1:9400"))}),
        "own_plugin": True,
    }
    return Evidence(**{**fields, **changes})
