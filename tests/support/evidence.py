"""The evidence of a healthy node, for a test to break.

It is synthetic, in the forms that the node program and the exporter give.
"""

from datetime import UTC, date, datetime

from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.node.gpus import add_remedies
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs import capabilities
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.verify.document import build_report
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import judge, verdict
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Evidence, Stored
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import exporter_page

NOW = datetime(2027, 1, 10, tzinfo=UTC)
VALUES = {
    "DCGM_FI_DEV_GPU_TEMP": 40,
    "DCGM_FI_DEV_GPU_UTIL": 90,
    "DCGM_FI_DEV_FB_USED": 1000,
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 5_000_000,
}
# The most load that a free device may show.
AT_REST = {"DCGM_FI_DEV_GPU_UTIL": 5}
HEALTH = {
    "temperature_c": 41,
    "power_w": 100,
    "energy_j": 5100,
    "utilisation": 0.8,
    "memory_used_mib": 1000,
    "uncorrected_errors": 0,
    "remap_pending": 0,
    "remap_failed": 0,
    "clock_events": 4,
    "active_nvlinks": 12,
    "fabric": None,
    "pcie_width": 16,
    "pcie_max_width": 16,
    "pcie_generation": 1,
    "pcie_max_generation": 4,
    "pcie_replays": 0,
}
INVENTORY = {
    "serial": None,
    "part_number": "692-2G506-0210-002",
    "vbios": "92.00.45.00.05",
    "power_limit_w": 400.0,
    "default_power_limit_w": 400.0,
    "max_sm_clock_mhz": 1410,
    "max_memory_clock_mhz": 1593,
    "ecc_mode": "enabled",
}
DRIVER = {
    "loaded": "580.105.08",
    "library": "580.105.08",
    "on_disk": "580.105.08",
    "fabric_manager": None,
    "pci_gpus": 0,
    "uuids": [],
    "xids": {},
}


def node(
    name="n1", ready=True, cordoned=False, gpus=2, labels=None, annotations=None, taints=(), resource="nvidia.com/gpu"
):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}], "allocatable": {resource: str(gpus)}}
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"unschedulable": cordoned, "taints": list(taints)}, "status": status}


def pod(name, resource="nvidia.com/gpu", **spec):
    container = {"name": "main", "image": "job", "resources": {"limits": {resource: "1"} if resource else {}}}
    return {
        "metadata": {"name": name, "namespace": "ml", "uid": f"uid-{name}"},
        "spec": {"containers": [container], **spec},
        "status": {"phase": "Running"},
    }


def exporter_pod(root="/data/kubelet", status=None, **env):
    container = {
        "name": "main",
        "image": "dcgm-exporter",
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }
    item = pod("exporter", containers=[container], volumes=[{"hostPath": {"path": f"{root}/pod-resources"}}])
    return {
        **item,
        "status": {"phase": "Running", "containerStatuses": [{"name": "main", "restartCount": 3, **(status or {})}]},
    }


def labels_for(named, sliced=False, **more):
    """`named` has a list of pods for each device."""

    def identity(index):
        return (
            {"gpu": "0", "UUID": "GPU-0", "GPU_I_ID": str(7 + index), "GPU_I_PROFILE": "1g.11gb"}
            if sliced
            else {"gpu": str(index), "UUID": f"GPU-{index}"}
        )

    return [
        {**identity(index), **more, **({"namespace": "ml", "pod": name} if name else {})}
        for index, names in enumerate(named)
        for name in names or [None]
    ]


def page(named, values=VALUES, sliced=False):
    label_sets = [",".join(f'{key}="{value}"' for key, value in labels.items()) for labels in labels_for(named, sliced)]
    return "".join(
        f"{name}{{{labels}}} {value}\n" for name, value in values.items() if value is not None for labels in label_sets
    )


def store(named, sliced=False, **more):
    return Stored(scrape.by_device(labels_for(named, sliced, **{"job": "gpu", "instance": "10.0.0.1:9400", **more})))


def port(name, **changes):
    """An InfiniBand port that is up."""
    link = {"link_layer": "InfiniBand", "state": "ACTIVE", "physical_state": "LinkUp", "rate": 400.0}
    return {"name": name, **link, "board": "MT_1", "firmware": "28.41.1000", "errors": {}, **changes}


def _gpus(running, sliced):
    def processes(names):
        return [{"pid": 7, "name": "python", "pod_uid": name and f"uid-{name}"} for name in names]

    def gpu(index, names):
        identity = {
            "index": index,
            "uuid": f"GPU-{index}",
            "pci_bus_id": f"00000000:0{index}:00.0",
            "name": "NVIDIA A100-SXM4-80GB",
            "memory_mib": 81920,
        }
        return {
            **identity,
            "error": None,
            "mig_mode": "disabled",
            "mig_devices": [],
            "processes": processes(names),
            "health": dict(HEALTH),
            "inventory": {**INVENTORY, "serial": f"165000000000{index}"},
        }

    if not sliced:
        return [gpu(index, names) for index, names in enumerate(running)]
    slices = [
        {"uuid": f"MIG-{index}", "profile": "1g.12gb", "gpu_instance_id": 7 + index, "processes": processes(names)}
        for index, names in enumerate(running)
    ]
    return [{**gpu(0, []), "mig_mode": "enabled", "mig_devices": slices}]


def evidence(
    allocated=(["a"], []),
    running=None,
    exported=None,
    live=None,
    sliced=False,
    values=None,
    gpu=None,
    health=None,
    driver=None,
    exporter=None,
    **changes,
):
    """Each link follows the one before, unless it is given. `gpu` and `health` change the last GPU."""
    exported = exported or allocated
    gpus = _gpus(running or allocated, sliced)
    gpus[-1]["health"].update(health or {})
    gpus[-1].update(gpu or {})
    allocations = [
        {"pod_uid": f"uid-{name}", "ids": [f"{'MIG' if sliced else 'GPU'}-{index}::0"]}
        for index, names in enumerate(allocated)
        for name in names
    ]
    host = {
        "nvml": {"error": None, "driver_version": "580.105.08", "cuda_version": "13.0", "gpus": gpus},
        "driver": {**DRIVER, **(driver or {})},
        "kubelet": {"error": None, "root": "/data/kubelet", "allocations": allocations},
        "plugin_config": {"flags": {"migStrategy": "single"}},
        "partition": None,
        "restore_error": None,
    }
    pods = [pod(name) for name in sorted({name for names in allocated for name in names})] if live is None else live
    fields = {
        "pool": Pool("training", {}),
        "node": node(gpus=len(allocated)),
        "pods": [*pods, exporter or exporter_pod()],
        "host": host,
        "scrape": exporter_page.parse(page(exported, {**VALUES, **(values or {})}, sliced)),
        "stored": store(exported, sliced),
        "container": {"error": None},
        "own_plugin": True,
        "time": NOW.timestamp(),
    }
    given = Evidence(**{**fields, **changes})
    if given.answer:
        add_remedies(given.answer["nvml"])
    return given


def with_host(given, **parts):
    """`parts` are merged into those of the node program's answer."""
    given.host.update({name: {**(given.host[name] or {}), **part} for name, part in parts.items()})
    add_remedies(given.host["nvml"])
    return given


def findings_of(given):
    """One node's findings, with every capability's checks."""
    return judge.conclude(given, judge.examine(given, capabilities.CHECKS))


def judged(*nodes, observed=(), owners=None, history=None, **settings):
    rules = description.parse(settings).verification
    case = Case("prod", list(nodes), list(observed), owners=owners or {}, history=history)
    findings = verdict.of_fleet(case, capabilities.CHECKS, rules.own_checks, rules.waivers, date(2027, 1, 10))
    return build_report(case, NOW, findings)


def scrape_of(page):
    return scrape.of_families(scrape.families_on(page))
