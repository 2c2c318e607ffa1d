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
        meaning="The credentials lack a permission. It is `unknown` only if that leaves no metrics to judge",
        remedy="Grant it, or accept what is skipped",
    ),
    "node.pool": Definition(
        meaning=(
            "A selector matches no node and [its pool may not be empty](pools.md#pools-with-no-node),"
            " or a pool has left the description."
            " [A GPU node that no pool selects](verify.md#which-nodes) warns,"
            " and fails if it has left a described pool. An AKS pool is healthy in Azure, and has its nodes"
        ),
        remedy="Correct the selector; or run `site`, `upgrade` or `teardown` for the pool",
    ),
    "node.objects": Definition(
        meaning=(
            "Each object that `site` applied is there, with no field changed, added or removed."
            " See [drift](ownership.md#drift)"
        ),
        remedy="Run `site`",
    ),
    "node.image": Definition(
        meaning=(
            "An AKS node's image and driver."
            " It warns of a newer image under `node_image: latest`, and else of one over 90 days old"
        ),
        remedy="Run `upgrade`",
    ),
    "node.ready": Definition(
        meaning=(
            "The node is Ready. A silent one is `unknown`, a cordon warns, and a failed maintenance or acceptance fails"
        ),
        remedy="Look at the kubelet, or run the maintenance again",
    ),
    "node.quarantine": Definition(
        meaning=(
            "The node is [quarantined](verify.md#a-quarantined-node). It warns, with the reason and the time,"
            " and fails if the cordon was lifted"
        ),
        remedy="Run `repair`, or `accept` once it is mended; for a lifted cordon, `quarantine`",
    ),
    "node.reachable": Definition(
        meaning="The node is Ready, and did not answer",
        remedy="Look at its kubelet and its network",
    ),
    "node.taints": Definition(
        meaning="The node has the pool's taints",
        remedy="Run `site`; for `NoExecute`, `upgrade`",
    ),
    "node.labels": Definition(
        meaning=(
            "The node has the pool's labels. It warns of a change that waits because it would end a DaemonSet's pod"
        ),
        remedy="Run `site`; for one that waits, `upgrade`",
    ),
    "node.rdma": Definition(
        meaning=(
            "The [InfiniBand or RoCE ports](hardware.md#infiniband-and-roce) are as many as expected,"
            " and up and as fast as on the pool's other nodes. High error counters warn"
        ),
        remedy="Run `quarantine`, and check the cable and the switch; or correct `expect.rdma_ports`",
    ),
    "node.conditions": Definition(
        meaning="The [GPU conditions](hardware.md#the-clouds-conditions) of AKS, EKS, GKE and NVSentinel are healthy",
        remedy="Run `quarantine`, and read the condition with `kubectl describe node`",
    ),
    "driver.mismatch": Definition(
        meaning="The loaded module and the library are one version, read without NVML. Another module on disk warns",
        remedy="Reboot, or describe a `driver.version` and run `upgrade`",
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
        meaning="The driver is the described one. A change that `site` or `upgrade` has listed as waiting only warns",
        remedy="Run `upgrade`, or change `driver.version`",
    ),
    "driver.uniform": Definition(
        meaning="Where no whole version is described, the pool's nodes have the same one. It only warns",
        remedy="Bring the pool to one version",
    ),
    "driver.cuda": Definition(
        meaning="The driver supports `expect.cuda`. An older minor version warns",
        remedy="Install a newer driver",
    ),
    "driver.fabric": Definition(
        meaning="With NVSwitches, the fabric manager runs in the driver's version, and each GPU has registered",
        remedy="Install that version, and start it",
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
        remedy="Restart the node's GPU pods; move the toolkit to CDI",
        lags=True,
    ),
    "gpu.responds": Definition(
        meaning="A GPU is lost, or its NVML calls hang",
        remedy="Run `repair`",
    ),
    "gpu.count": Definition(
        meaning=(
            "The working GPUs are as many as expected, or as the PCI bus shows."
            " A DGX Station's display card need not be counted"
        ),
        remedy="Run `repair`, or correct `expect.gpus`",
    ),
    "gpu.model": Definition(
        meaning="The GPUs are `expect.model`",
        remedy="Correct the selector",
    ),
    "gpu.xid": Definition(
        meaning=(
            "The kernel's log and the exporter show no fatal XID or SXid, and the driver demands no reset or reboot."
            " [The table](../plugins/module_utils/_model/metrics/xids.py) has each code."
            " An application's passes with a note."
            " Others warn, as do one whose severity was not read,"
            " and one that a reset or a new load of the driver may have cured"
        ),
        remedy="Run `repair`; for a power cable, `quarantine`",
    ),
    "gpu.ecc": Definition(
        meaning="No uncorrectable memory error since the driver loaded",
        remedy="Run `repair`",
    ),
    "gpu.health": Definition(
        meaning="AMD's exporter holds each GPU as healthy",
        remedy="Run `repair`",
    ),
    "gpu.remapping": Definition(
        meaning="No row remapping has failed. A pending one warns",
        remedy="Run `quarantine`, and replace the GPU; for a pending one, `repair`",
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
            "Each GPU has as many [NVLinks](hardware.md#nvlink) up as its model has, and as its peers."
            " A card with none up counts as having no bridge"
        ),
        remedy="Run `repair`",
    ),
    "gpu.power_limit": Definition(
        meaning="Each GPU has the pool's [power limit](power.md). On a node with `gpufleet/hold` it only warns",
        remedy="Run `site`",
    ),
    "gpu.pcie": Definition(
        meaning=(
            "Each GPU's [PCIe link](hardware.md#pcie) has all its lanes."
            " Many replays warn, and so does a narrower slot than on the pool's other nodes"
        ),
        remedy="Run `repair`; if it stays, have the GPU reseated",
    ),
    "gpu.retired_pages": Definition(
        meaning="A GPU from before Ampere has retired fewer than 60 pages of its memory. A pending one warns",
        remedy="Run `quarantine`, and replace the GPU; for a pending one, `repair`",
    ),
    "gpu.uniform": Definition(
        meaning="The pool's GPUs of one model have one power limit, VBIOS and ECC mode. It only warns",
        remedy="Bring the pool to one setting",
    ),
    "gpu.history": Definition(
        meaning=(
            "No GPU serves that was [rejected or sent to service](hardware.md#the-history),"
            " and has not passed `accept` since. In a cordoned node it warns"
        ),
        remedy="Run `quarantine`, and `accept` once it is mended",
    ),
    "gpu.swapped": Definition(
        meaning="A GPU [has taken another's slot](hardware.md#the-history), and awaits `accept`. It only warns",
        remedy="Run `accept`",
    ),
    "mig.layout": Definition(
        meaning="Each GPU has its layout. A change that waits for an idle node warns",
        remedy="Run `upgrade`",
    ),
    "mig.operator": Definition(
        meaning="The GPU Operator's MIG manager reports success",
        remedy="Read its log",
    ),
    "plugin.sharing": Definition(
        meaning="The plugin has the pool's strategy and replicas",
        remedy="Run `upgrade`",
    ),
    "plugin.allocatable": Definition(
        meaning=(
            "For each resource, the node advertises what its devices make, and all of its capacity."
            " It warns where another's plugin may be right. Under [DRA](dra.md), the slices are its devices"
        ),
        remedy="Read the plugin's log",
        lags=True,
    ),
    "plugin.exclusive": Definition(
        meaning="No device plugin offers the GPUs that DRA offers",
        remedy="Take one of the two off the node",
        lags=True,
    ),
    "plugin.claims": Definition(
        meaning="A running pod uses each claim that holds a GPU. It only warns",
        remedy="Delete the claim, or its pod",
    ),
    "plugin.managed": Definition(
        meaning="On a managed pool, AKS reports its plugin and its exporter as healthy",
        remedy="Reboot or reimage the node",
    ),
    "cache.container_storage": Definition(
        meaning="A StorageClass reaches the node, its driver has registered, and no local cache holds the disks",
        remedy="Run `site`, or look at the driver's pods",
    ),
    "cache.mounted": Definition(
        meaning="The cache is mounted, with each namespace's folder",
        remedy="Look at the node's disks, or run `site`",
    ),
    "cache.disks": Definition(
        meaning="It is ours, on the described disks, and on as many as expected. A disk that it does not use warns",
        remedy="Correct `cache`, or build it anew",
    ),
    "cache.space": Definition(
        meaning="It is less than 99% full, and has inodes. From 90% it warns",
        remedy="Delete files",
    ),
    "cache.writable": Definition(
        meaning="A write reaches the disks",
        remedy="Look at dmesg",
    ),
    "cache.throughput": Definition(
        meaning="On request, the speed of direct I/O. It sets no threshold",
        remedy="Free some space, if it was not measured",
    ),
    "monitoring.exporter": Definition(
        meaning="One exporter answers, and shows exactly NVML's devices",
        remedy="Run `site`, or restart the exporter",
        lags=True,
    ),
    "monitoring.restarts": Definition(
        meaning="The exporter was killed for memory in the last day. It only warns",
        remedy="Raise its limit to 1Gi",
        lags=True,
    ),
    "monitoring.frozen": Definition(
        meaning="The exporter's energy counters keep up with NVML's, or have moved in Prometheus within five minutes",
        remedy="Restart the exporter",
        lags=True,
    ),
    "monitoring.values": Definition(
        meaning=(
            "It is within 20 C, 60 points of utilisation and a quarter of the memory of NVML, in at least one reading"
        ),
        remedy="Restart or upgrade the exporter",
        lags=True,
    ),
    "monitoring.samples": Definition(
        meaning="A sample is impossible, and was left out. It only warns",
        remedy="Drop such samples in queries",
        lags=True,
    ),
    "monitoring.utilisation": Definition(
        meaning="A device has no utilisation of either kind. It only warns",
        remedy="Collect `DCGM_FI_PROF_GR_ENGINE_ACTIVE`",
        lags=True,
    ),
    "monitoring.target": Definition(
        meaning="Prometheus scrapes the node, and only once",
        remedy="Look at its targets",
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
            "Prometheus evaluates our rules with no error. Where they are yours to add, their absence only warns."
            " So does a `namespace` that the operator enforces on them"
        ),
        remedy="Run `site`, and look at the operator's selectors",
        lags=True,
    ),
    "monitoring.pace": Definition(
        meaning="Prometheus [keeps up with our rules](sizing.md#what-verify-checks). It only warns",
        remedy="Raise `interval`, `cpu_request` or `shards`",
    ),
    "monitoring.memory": Definition(
        meaning="Our Prometheus has memory to spare, and was not killed for it in the last day. It only warns",
        remedy="Raise `memory_limit` or `shards`",
    ),
    "monitoring.disk": Definition(
        meaning="Our Prometheus has room for all of its `retention`. It only warns",
        remedy="Raise `storage_size` or `interval`, or lower `retention`",
    ),
    "monitoring.alerts": Definition(
        meaning=(
            "Prometheus has an Alertmanager, or it warns. Where that is ours, Prometheus reaches it,"
            " and no receiver has refused all messages for a day"
        ),
        remedy="Name [a receiver](receivers.md), or read Alertmanager's log",
        lags=True,
    ),
    "monitoring.delivery": Definition(
        meaning="On request: each receiver accepts [a test alert](receivers.md#a-test-alert)",
        remedy="Read Alertmanager's log, and check the receiver's Secret",
    ),
    "monitoring.grafana": Definition(
        meaning=(
            "Our Grafana answers, and its data source is healthy."
            " Without `pods/exec` there it can fail, and never passes"
        ),
        remedy="Run `site`, or read its log",
        lags=True,
    ),
    "attribution.kubelet": Definition(
        meaning=(
            "Each process that NVML sees is in a pod that the kubelet gave that device to. One in no pod is `unknown`"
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
        meaning="Prometheus has those same names, in `pod` or `exported_pod`. The exporter's own name counts as none",
        remedy="Look at `metric_relabel_configs`",
        lags=True,
    ),
    "attribution.probe": Definition(
        meaning="A CUDA kernel gives right results in a probe pod, and its load shows under its name",
        remedy="Check the container toolkit and the probe's image",
        lags=True,
    ),
    "attribution.churn": Definition(
        meaning="Pods started or ended on some devices while they were read. It is always `skipped`",
        remedy="None",
        lags=True,
    ),
    "attribution.dra": Definition(
        meaning="Names the pods whose claims could not be followed, and why. It never passes",
        remedy="Let the account list ResourceClaims and ResourceSlices",
        lags=True,
    ),
    "attribution.allocator": Definition(
        meaning=(
            "Names the pods that [another allocator](allocators.md) serves, which the exporter cannot name."
            " It is `skipped`, or `unknown` for an allocator that is not known"
        ),
        remedy="Waive it, if that allocator is meant",
        lags=True,
    ),
    "attribution.namespace": Definition(
        meaning=(
            "A pod of each namespace in [`gpufleet_only_namespaces`](verify.md#a-report-for-one-team) holds a GPU."
            " It only warns"
        ),
        remedy="Check the namespace's spelling",
    ),
    "placement.policy": Definition(
        meaning=(
            "In dry runs, the server refuses misplaced pods, or in the mode `warn` warns of them,"
            " and admits a valid one"
        ),
        remedy="Run `site`",
    ),
    "tenant.namespace": Definition(
        meaning=(
            "The namespace has its labels and annotations, and its quota,"
            " limit range and network policies are as described. It warns of a quota that is held at its use"
        ),
        remedy="Run `site`; for a held quota, scale down or set `gpufleet_quota_confirm`",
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
            "Probe pods connect inside the namespace, and not into it or out of it."
            " A network that enforces nothing warns"
        ),
        remedy="Turn on the network plugin's policy engine",
    ),
    "acceptance.gate": Definition(
        meaning=(
            "A new node is not [held back](gate.md), by its test of itself or by the taint `gpufleet/unproven`."
            " A test that could not run is `unknown`, and a node that a waiver let in warns"
        ),
        remedy="Mend the node, and run `accept`",
    ),
    "acceptance.node": Definition(
        meaning="[`accept`](acceptance.md) had the node to itself, and loaded it. A busy one is skipped, and warns",
        remedy="Run `accept` again, or set `gpufleet_upgrade_wait_for_jobs`",
    ),
    "acceptance.results": Definition(
        meaning="Each GPU ran the load, and every result was right",
        remedy="Have the GPU replaced",
    ),
    "acceptance.speed": Definition(
        meaning="No GPU is [slower](acceptance.md#speed) than its peers or its own history, twice in a row",
        remedy="Check its cooling, its power and its slot",
    ),
    "acceptance.dcgm": Definition(
        meaning="[`dcgmi diag`](vendor-tests.md#dcgm) tested each GPU, and found no hardware fault. A setting warns",
        remedy="Have the GPU repaired, or reset it",
    ),
    "acceptance.nccl": Definition(
        meaning="An [all-reduce](vendor-tests.md#nccl) across the node's GPUs was checked, and right",
        remedy="Find the GPU or the link with the test `dcgm`",
    ),
    "acceptance.pod": Definition(
        meaning="The node offers its GPUs, and a pod gets right results from one",
        remedy="Run `verify`",
    ),
}


def area_of(check_id: str) -> str:
    return check_id.partition(".")[0]
