"""The registry of built-in checks. `make docs` writes docs/checks.md from it.

A check has its id in `CheckId`, so that mypy refuses any other, and an entry in `REGISTRY`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

# The part of an id before the dot. The user's own checks are in these areas too.
Area = Literal[
    "node", "driver", "gpu", "mig", "plugin", "cache", "monitoring", "attribution", "placement", "tenant", "acceptance"
]
AREAS: tuple[Area, ...] = get_args(Area)

CheckId = Literal[
    "node.access",
    "node.pool",
    "node.objects",
    "node.image",
    "node.ready",
    "node.quarantine",
    "node.reachable",
    "node.taints",
    "node.labels",
    "node.rdma",
    "node.conditions",
    "driver.mismatch",
    "driver.nvml",
    "driver.amdgpu",
    "driver.version",
    "driver.uniform",
    "driver.cuda",
    "driver.fabric",
    "driver.operator",
    "driver.container",
    "gpu.responds",
    "gpu.count",
    "gpu.model",
    "gpu.xid",
    "gpu.ecc",
    "gpu.health",
    "gpu.remapping",
    "gpu.thermal",
    "gpu.nvlink",
    "gpu.power_limit",
    "gpu.pcie",
    "gpu.retired_pages",
    "gpu.uniform",
    "gpu.history",
    "gpu.swapped",
    "mig.layout",
    "mig.operator",
    "plugin.sharing",
    "plugin.allocatable",
    "plugin.exclusive",
    "plugin.claims",
    "plugin.managed",
    "cache.container_storage",
    "cache.mounted",
    "cache.disks",
    "cache.space",
    "cache.writable",
    "cache.throughput",
    "monitoring.exporter",
    "monitoring.restarts",
    "monitoring.frozen",
    "monitoring.values",
    "monitoring.samples",
    "monitoring.utilisation",
    "monitoring.target",
    "monitoring.prometheus",
    "monitoring.shards",
    "monitoring.rules",
    "monitoring.pace",
    "monitoring.memory",
    "monitoring.disk",
    "monitoring.alerts",
    "monitoring.delivery",
    "monitoring.grafana",
    "attribution.kubelet",
    "attribution.exporter",
    "attribution.prometheus",
    "attribution.probe",
    "attribution.churn",
    "attribution.unnamed",
    "attribution.dra",
    "attribution.allocator",
    "attribution.namespace",
    "placement.policy",
    "tenant.namespace",
    "tenant.quota",
    "tenant.pools",
    "tenant.network",
    "acceptance.gate",
    "acceptance.node",
    "acceptance.results",
    "acceptance.speed",
    "acceptance.dcgm",
    "acceptance.nccl",
    "acceptance.pod",
]


@dataclass(frozen=True)
class Definition:
    """A built-in check. `meaning` and `remedy` are Markdown, with links relative to docs/."""

    meaning: str
    remedy: str
    # Whether its source trails a change, as metrics and a node's status do. verify waits for such a finding to clear.
    lags: bool = False


REGISTRY: dict[CheckId, Definition] = {
    "node.access": Definition(
        meaning=(
            "The credentials have the permissions that `verify` needs. "
            "A missing one skips the checks that need it, and is `unknown` only if no metrics can be read at all"
        ),
        remedy="The finding says which role has the permission. A read-only audit is expected to lack some",
    ),
    "node.pool": Definition(
        meaning=(
            "Each pool's selector matches a node, unless [the pool may be empty](pools.md#pools-with-no-node), and no "
            "pool was dropped from the description without a teardown. [A GPU node that no pool "
            "selects](verify.md#which-nodes) warns, or fails if it used to be in a described pool. "
            "An AKS pool is healthy in Azure, and has all its nodes"
        ),
        remedy="Correct the selector, or run `site`, `upgrade` or `teardown` for the pool",
    ),
    "node.objects": Definition(
        meaning=(
            "Each object that `site` applied still exists, with no field changed, added or removed. "
            "See [drift](ownership.md#drift)"
        ),
        remedy="Run `site`",
    ),
    "node.image": Definition(
        meaning=(
            "Reports an AKS node's image and driver. With `node_image: latest` it warns if there is a newer image. "
            "Otherwise it warns if the image is over 90 days old"
        ),
        remedy="Run `upgrade`",
    ),
    "node.ready": Definition(
        meaning=(
            "The node is Ready. A node that has stopped reporting is `unknown`, a cordoned one warns, "
            "and one whose maintenance or acceptance failed fails"
        ),
        remedy="Look at the kubelet, or run the maintenance again",
    ),
    "node.quarantine": Definition(
        meaning=(
            "Warns of a [quarantined](verify.md#a-quarantined-node) node, with the reason and the time. "
            "It fails if someone has uncordoned that node"
        ),
        remedy=(
            "Run `repair`, or `accept` if the node is already repaired. If it was uncordoned, run `quarantine` again"
        ),
    ),
    "node.reachable": Definition(
        meaning="Reports a node that is Ready, but did not answer",
        remedy="Check the node's kubelet and network",
    ),
    "node.taints": Definition(
        meaning="The node has the pool's taints",
        remedy="Run `site`. For a `NoExecute` taint, run `upgrade`",
    ),
    "node.labels": Definition(
        meaning=(
            "The node has the pool's labels. "
            "A change that was deferred, because it would stop a DaemonSet's pod, only warns"
        ),
        remedy="Run `site`. For a deferred change, run `upgrade`",
    ),
    "node.rdma": Definition(
        meaning=(
            "The node has the expected number of [InfiniBand or RoCE ports](hardware.md#infiniband-and-roce) up, "
            "at the same speed as the pool's other nodes. High error counters warn"
        ),
        remedy="Run `quarantine`, and check the cable and the switch; or correct `expect.rdma_ports`",
    ),
    "node.conditions": Definition(
        meaning="The [GPU conditions](hardware.md#the-clouds-conditions) of AKS, EKS, GKE and NVSentinel are healthy",
        remedy="Run `quarantine`, and read the condition with `kubectl describe node`",
    ),
    "driver.mismatch": Definition(
        meaning=(
            "The loaded kernel module and the driver's library have the same version. This is read without NVML. "
            "A different module version on disk warns"
        ),
        remedy="Reboot, or set `driver.version` and run `upgrade`",
    ),
    "driver.nvml": Definition(
        meaning="NVML starts and answers in time",
        remedy="Install or load the driver; if it hangs, run `repair`",
    ),
    "driver.amdgpu": Definition(
        meaning=(
            "[AMD's driver](amd.md#the-driver) is loaded, and answers through amd-smi."
            " A node that lacks only amd-smi warns"
        ),
        remedy="Install the driver, or amd-smi",
    ),
    "driver.version": Definition(
        meaning=(
            "The driver has the version in the description. "
            "A change that `site` or `upgrade` has listed as waiting only warns"
        ),
        remedy="Run `upgrade`, or change `driver.version`",
    ),
    "driver.uniform": Definition(
        meaning=(
            "If the description gives no full driver version, all of the pool's nodes have the same one. It only warns"
        ),
        remedy="Bring the pool to one version",
    ),
    "driver.cuda": Definition(
        meaning="The driver supports `expect.cuda`. An older minor version warns",
        remedy="Install a newer driver",
    ),
    "driver.fabric": Definition(
        meaning=(
            "On a node with NVSwitches, the fabric manager is running, has the driver's version, "
            "and has registered each GPU"
        ),
        remedy="Install the fabric manager in the driver's version, and start it",
    ),
    "driver.operator": Definition(
        meaning=(
            "The GPU Operator's upgrade controller is done with the node."
            " Any other state warns, and `upgrade-failed` fails"
        ),
        remedy="Look at the driver's pod, and run `upgrade`",
    ),
    "driver.container": Definition(
        meaning="`nvidia-smi` works in the device plugin's pod",
        remedy="Restart the node's GPU pods, and move the container toolkit to CDI",
        lags=True,
    ),
    "gpu.responds": Definition(
        meaning="Reports a GPU that is lost, or whose NVML calls hang",
        remedy="Run `repair`",
    ),
    "gpu.count": Definition(
        meaning=(
            "The number of working GPUs matches `expect.gpus`, or the number on the PCI bus. "
            "A DGX Station's display card need not be counted"
        ),
        remedy="Run `repair`, or correct `expect.gpus`",
    ),
    "gpu.model": Definition(
        meaning="The GPUs' model matches `expect.model`",
        remedy="Correct the selector or `expect.model`",
    ),
    "gpu.xid": Definition(
        meaning=(
            "The kernel log and the exporter show no fatal XID or SXid, and the driver asks for no reset or reboot. "
            "[The table](../plugins/module_utils/_model/metrics/xids.py) lists each code. An XID caused by an "
            "application passes, with a note. Other XIDs warn. "
            "So does one whose severity could not be read, or that a later reset or driver reload may have cleared"
        ),
        remedy="Run `repair`. For a power cable fault, run `quarantine`",
    ),
    "gpu.ecc": Definition(
        meaning="No uncorrectable memory error since the driver loaded",
        remedy="Run `repair`",
    ),
    "gpu.health": Definition(
        meaning="AMD's exporter reports each GPU as healthy",
        remedy="Run `repair`",
    ),
    "gpu.remapping": Definition(
        meaning="No row remapping has failed. A pending one warns",
        remedy="Run `quarantine`, and replace the GPU. For a pending remapping, run `repair`",
    ),
    "gpu.thermal": Definition(
        meaning=(
            "No hardware slowdown."
            " A software thermal slowdown warns, and so does a hardware slowdown that names no cause"
        ),
        remedy="Run `quarantine`, and check the cooling and the power",
    ),
    "gpu.nvlink": Definition(
        meaning=(
            "Each GPU has as many [NVLinks](hardware.md#nvlink) up as its model should have, and as its peers have. "
            "A card with no link up is assumed to have no bridge"
        ),
        remedy="Run `repair`",
    ),
    "gpu.power_limit": Definition(
        meaning="Each GPU has the pool's [power limit](power.md). On a node with `gpufleet/hold` it only warns",
        remedy="Run `site`",
    ),
    "gpu.pcie": Definition(
        meaning=(
            "Each GPU's [PCIe link](hardware.md#pcie) runs at its full width. "
            "A high replay count warns, and so does a slot that is narrower than on the pool's other nodes"
        ),
        remedy="Run `repair`. If the fault persists, have the GPU reseated",
    ),
    "gpu.retired_pages": Definition(
        meaning="A GPU older than Ampere has retired fewer than 60 memory pages. A pending retirement warns",
        remedy="Run `quarantine`, and replace the GPU. For a pending retirement, run `repair`",
    ),
    "gpu.uniform": Definition(
        meaning="Within a pool, GPUs of the same model have the same power limit, VBIOS and ECC mode. It only warns",
        remedy="Give the pool's GPUs the same setting",
    ),
    "gpu.history": Definition(
        meaning=(
            "No GPU is in service that was [rejected or marked for hardware service](hardware.md#the-history) and has "
            "not passed `accept` since. On a cordoned node it only warns"
        ),
        remedy="Run `quarantine`, and run `accept` once the GPU is repaired",
    ),
    "gpu.swapped": Definition(
        meaning=(
            "Reports a GPU that [has replaced another in its slot](hardware.md#the-history), "
            "and has not passed `accept` yet. It only warns"
        ),
        remedy="Run `accept`",
    ),
    "mig.layout": Definition(
        meaning="Each GPU has the pool's MIG layout. A change that waits for the node to be idle only warns",
        remedy="Run `upgrade`",
    ),
    "mig.operator": Definition(
        meaning="The GPU Operator's MIG manager reports success",
        remedy="Read the MIG manager's log",
    ),
    "plugin.sharing": Definition(
        meaning="The device plugin uses the pool's MIG strategy and time-slicing replicas",
        remedy="Run `upgrade`",
    ),
    "plugin.allocatable": Definition(
        meaning=(
            "For each GPU resource, the node advertises the count that its devices should provide, and all of it is "
            "allocatable. A difference only warns if an externally managed plugin could explain it. "
            "Under [DRA](dra.md), the node's ResourceSlices match its devices"
        ),
        remedy="Read the plugin's log",
        lags=True,
    ),
    "plugin.exclusive": Definition(
        meaning="No GPU is offered by both a device plugin and DRA",
        remedy="Remove the device plugin or the DRA plugin from the node",
        lags=True,
    ),
    "plugin.claims": Definition(
        meaning="Each claim that holds a GPU is used by a running pod. It only warns",
        remedy="Delete the claim, or its pod",
    ),
    "plugin.managed": Definition(
        meaning="On a managed AKS pool, AKS reports its device plugin and its exporter as healthy",
        remedy="Reboot or reimage the node",
    ),
    "cache.container_storage": Definition(
        meaning=(
            "A StorageClass of Azure Container Storage applies to the node, its driver has registered, "
            "and no local cache uses the disks"
        ),
        remedy="Run `site`, or look at the driver's pods",
    ),
    "cache.mounted": Definition(
        meaning="The cache is mounted, with each namespace's folder",
        remedy="Look at the node's disks, or run `site`",
    ),
    "cache.disks": Definition(
        meaning=(
            "The mounted cache is the collection's, and uses the described disks and the expected number of them. "
            "An unused disk warns"
        ),
        remedy="Correct `cache`, or rebuild the cache",
    ),
    "cache.space": Definition(
        meaning="The cache is less than 99% full, and has free inodes. From 90% it warns",
        remedy="Delete files from the cache",
    ),
    "cache.writable": Definition(
        meaning="A test write to the cache succeeds",
        remedy="Look at dmesg",
    ),
    "cache.throughput": Definition(
        meaning="On request, measures the cache's direct I/O speed. There is no threshold",
        remedy="If it could not be measured, free some space",
    ),
    "monitoring.exporter": Definition(
        meaning="Exactly one exporter answers on the node, and it shows the same devices as NVML",
        remedy="Run `site`, or restart the exporter",
        lags=True,
    ),
    "monitoring.restarts": Definition(
        meaning="Reports an exporter that was OOM-killed in the last day. It only warns",
        remedy="Raise its memory limit to at least 1Gi",
        lags=True,
    ),
    "monitoring.frozen": Definition(
        meaning=(
            "The exporter's energy counters keep up with NVML's, or have changed in Prometheus in the last five minutes"
        ),
        remedy="Restart the exporter",
        lags=True,
    ),
    "monitoring.values": Definition(
        meaning=(
            "In at least one reading, the exporter agrees with NVML to within 20 C, "
            "60 points of utilisation and a quarter of the memory"
        ),
        remedy="Restart or upgrade the exporter",
        lags=True,
    ),
    "monitoring.samples": Definition(
        meaning="Reports a sample with an impossible value, which was ignored. It only warns",
        remedy="Drop such samples in queries",
        lags=True,
    ),
    "monitoring.utilisation": Definition(
        meaning="Reports a device that has neither a utilisation nor an engine activity metric. It only warns",
        remedy="Collect `DCGM_FI_PROF_GR_ENGINE_ACTIVE`",
        lags=True,
    ),
    "monitoring.target": Definition(
        meaning="Prometheus scrapes the node, and only once",
        remedy="Check Prometheus's targets",
        lags=True,
    ),
    "monitoring.prometheus": Definition(
        meaning="Prometheus answers",
        remedy="Look at its pod, or set `gpufleet_prometheus_url`",
        lags=True,
    ),
    "monitoring.shards": Definition(
        meaning="With [shards](sizing.md#shards): each answers, and the store has fresh samples from each",
        remedy="Run `site`, or read the shard's log for errors of its remote write",
        lags=True,
    ),
    "monitoring.rules": Definition(
        meaning=(
            "Prometheus evaluates the collection's rules with no error. If you load the rules yourself, "
            "their absence only warns. So does a `namespace` label that the Prometheus Operator enforces on them"
        ),
        remedy="Run `site`, and check the Prometheus Operator's rule selectors",
        lags=True,
    ),
    "monitoring.pace": Definition(
        meaning="Prometheus [keeps up with the collection's rules](sizing.md#what-verify-checks). It only warns",
        remedy="Raise `interval`, `cpu_request` or `shards`",
    ),
    "monitoring.memory": Definition(
        meaning="The bundled Prometheus has memory to spare, and was not OOM-killed in the last day. It only warns",
        remedy="Raise `memory_limit` or `shards`",
    ),
    "monitoring.disk": Definition(
        meaning="The bundled Prometheus has disk space for all of its `retention`. It only warns",
        remedy="Raise `storage_size` or `interval`, or lower `retention`",
    ),
    "monitoring.alerts": Definition(
        meaning=(
            "Prometheus has an Alertmanager, and it warns if there is none. For the bundled Alertmanager, "
            "Prometheus reaches it, and no receiver has rejected every notification of the last day"
        ),
        remedy="Configure [a receiver](receivers.md), or read Alertmanager's log",
        lags=True,
    ),
    "monitoring.delivery": Definition(
        meaning="On request: each receiver accepts [a test alert](receivers.md#a-test-alert)",
        remedy="Read Alertmanager's log, and check the receiver's Secret",
    ),
    "monitoring.grafana": Definition(
        meaning=(
            "The bundled Grafana answers, and its data source is healthy. "
            "Without the permission `pods/exec` in its namespace, the check can fail but cannot pass"
        ),
        remedy="Run `site`, or read Grafana's log",
        lags=True,
    ),
    "attribution.kubelet": Definition(
        meaning=(
            "Each process that NVML sees on a device is in a pod to which the kubelet allocated that device. "
            "A process outside any pod is `unknown`"
        ),
        remedy="Make the pod request its GPUs",
        lags=True,
    ),
    "attribution.exporter": Definition(
        meaning="The exporter names exactly the pods that hold each device",
        remedy=(
            "The finding names the cause: the socket, the id type, the resource name, sharing, MIG or a finished pod"
        ),
        lags=True,
    ),
    "attribution.prometheus": Definition(
        meaning=(
            "Prometheus names the same pods as the exporter, in the label `pod` or `exported_pod`. "
            "The exporter's own pod name counts as no pod"
        ),
        remedy="Look at `metric_relabel_configs`",
        lags=True,
    ),
    "attribution.probe": Definition(
        meaning="A CUDA kernel gives correct results in a probe pod, and the metrics attribute the load to that pod",
        remedy="Check the container toolkit and the probe's image",
        lags=True,
    ),
    "attribution.churn": Definition(
        meaning=(
            "Reports devices that were not checked, because pods started or ended on them during the reading. "
            "It is always `skipped`"
        ),
        remedy="None",
        lags=True,
    ),
    "attribution.unnamed": Definition(
        meaning=(
            "Lists the devices that are in use while the exporter names no pod on them, "
            "where their processes were not read. It is always `skipped`, since a job may have just ended"
        ),
        remedy="If it lasts, run `verify` with the node agent, or look at the GPU's processes on the node",
        lags=True,
    ),
    "attribution.dra": Definition(
        meaning="Lists the pods whose DRA claims could not be traced to a device, and why. It never passes",
        remedy="Let the account list ResourceClaims and ResourceSlices",
        lags=True,
    ),
    "attribution.allocator": Definition(
        meaning=(
            "Lists the pods that got their GPUs from [another allocator](allocators.md), "
            "which the exporter cannot attribute. It is `skipped`, or `unknown` if the allocator is not recognised"
        ),
        remedy="Waive the check, if that allocator is intended",
        lags=True,
    ),
    "attribution.namespace": Definition(
        meaning=(
            "Each namespace in [`gpufleet_only_namespaces`](verify.md#a-report-for-one-team) has a pod that "
            "holds a GPU. It only warns"
        ),
        remedy="Check the namespace's spelling",
    ),
    "placement.policy": Definition(
        meaning=(
            "In dry runs, the API server admits a valid GPU pod and refuses misplaced ones. "
            "In the mode `warn`, it warns of them instead"
        ),
        remedy="Run `site`",
    ),
    "tenant.namespace": Definition(
        meaning=(
            "The namespace's labels, annotations, quota, limit range and network policies are as described. "
            "It warns if a quota was not lowered because more than that is in use"
        ),
        remedy="Run `site`. If a quota was not lowered, scale down or set `gpufleet_quota_confirm`",
    ),
    "tenant.quota": Definition(
        meaning="A dry run of a pod or a claim just over the quota is refused, for every GPU resource and class",
        remedy="Run `site`",
    ),
    "tenant.pools": Definition(
        meaning="A dry run of a GPU pod is admitted only for the tenant's pools",
        remedy="Run `site`",
    ),
    "tenant.network": Definition(
        meaning=(
            "Probe pods can connect within the namespace, but not into or out of it. "
            "It warns if the cluster does not enforce network policies"
        ),
        remedy="Turn on the network plugin's policy engine",
    ),
    "acceptance.gate": Definition(
        meaning=(
            "A new node is not [held back](gate.md) by its self-test or by the taint `gpufleet/unproven`. "
            "A self-test that could not run is `unknown`, and a node admitted by a waiver warns"
        ),
        remedy="Repair the node, and run `accept`",
    ),
    "acceptance.node": Definition(
        meaning=(
            "[`accept`](acceptance.md) drained the node and tested it under load. A busy node is skipped, and warns"
        ),
        remedy="Run `accept` again, or set `gpufleet_upgrade_wait_for_jobs`",
    ),
    "acceptance.results": Definition(
        meaning="Each GPU ran the load, and every result was correct",
        remedy="Have the GPU replaced",
    ),
    "acceptance.speed": Definition(
        meaning=(
            "No GPU was [slower](acceptance.md#speed) than its peers or its own earlier results in two runs in a row"
        ),
        remedy="Check the GPU's cooling, power and slot",
    ),
    "acceptance.dcgm": Definition(
        meaning=(
            "[`dcgmi diag`](vendor-tests.md#dcgm) tested each GPU, and found no hardware fault. "
            "A finding about a setting only warns"
        ),
        remedy="Have the GPU repaired, or reset it",
    ),
    "acceptance.nccl": Definition(
        meaning="An [all-reduce](vendor-tests.md#nccl) across the node's GPUs gave correct results",
        remedy="Find the faulty GPU or link with the test `dcgm`",
    ),
    "acceptance.pod": Definition(
        meaning="The node advertises its GPUs, and a pod gets correct results from one of them",
        remedy="Run `verify`",
    ),
}


def area_of(check_id: str) -> str:
    return check_id.partition(".")[0]
