"""The one definition of the gpufleet_* variables: names, defaults and meanings. pools.py has a pool's keys.

`make docs` writes the tables of docs/variables.md from it.
"""

from __future__ import annotations

from .._base.time_limits import FIRST_CONTACT, OUTAGE
from .._base.values import Key

AS_FOUND = "as found"
GROWS = "The default [grows with the fleet](sizing.md)"

FLEET = {
    "name": Key("The fleet's name. A cluster that records another name is refused", unset="required"),
    "pools": Key("A list of [pools](#a-pool)", unset="required"),
    "monitoring": Key("Settings for the exporter, Prometheus and Grafana. See [its keys](#monitoring)"),
    "images": Key("The container images to use. See [its keys](#images)"),
    "aks": Key("The cluster in Azure, and the sign-in. See [AKS](aks.md)"),
    "admission": Key("Which pods may run on GPU nodes. See [Placement and tenants](tenants.md)", unset="warns"),
    "tenants": Key("Namespaces, quotas and network policies. See [Placement and tenants](tenants.md)", unset=AS_FOUND),
    "gpu_resources": Key("More resource names that count GPUs. See [Other allocators](allocators.md#your-own-names)"),
    "operator": Key("A vendor's operator to install with Helm. See [The GPU Operator](operator.md)"),
    "checks": Key("Your own checks. See [Verification](verify.md)"),
    "waivers": Key("Known failures, each with an end date. See [Verification](verify.md)"),
}

MONITORING = {
    "stack": Key("`bundled` installs Prometheus and Grafana; `existing` installs neither", "auto"),
    "shards": Key(
        "How many Prometheuses [share the nodes](sizing.md#shards), and write to your store. At most 16", "1"
    ),
    "interval": Key(f"The time between the exporter's collections, and between scrapes. {GROWS}", "10s"),
    "counters": Key(
        "Replaces the list of DCGM fields. An entry is a name, or a map of `name`, `type` and `help`",
        unset="see [Monitoring](monitoring.md)",
    ),
    "counters_file": Key("Replaces the DCGM fields with [a counters file](input.md#counters-files) of dcgm-exporter"),
    "extra_counters": Key("DCGM fields to collect in addition"),
    "retention": Key("How long Prometheus keeps data, while it fits in 80% of `storage_size`", "35d"),
    "storage_size": Key(f"The size of Prometheus's volume. {GROWS}", "50Gi"),
    "storage_class": Key("The StorageClass of Prometheus's volume", unset="the default class"),
    "cpu_request": Key(f"Prometheus's CPU request. {GROWS}", "100m"),
    "memory_request": Key(f"Prometheus's memory request. {GROWS}", "256Mi"),
    "memory_limit": Key(f"Prometheus's memory limit. {GROWS}", "4Gi"),
    "node_selector": Key("The labels of the nodes for Prometheus, Alertmanager and Grafana"),
    "tolerate": Key("A list of taints that Prometheus, Alertmanager and Grafana tolerate"),
    "receivers": Key("Who is told of alerts, by an Alertmanager of ours. See [Getting alerts](receivers.md)"),
    "alertmanagers": Key("Your own Alertmanagers. See [Monitoring](monitoring.md#prometheus)"),
    "remote_write": Key("Stores to which Prometheus also sends its samples"),
    "secrets": Key("Secrets to mount in Prometheus, for `alertmanagers` and `remote_write`"),
    "external_labels": Key("Labels on the alerts and samples that are sent", unset="the fleet's name as `cluster`"),
    "scrape_namespaces": Key("Namespaces whose pods may ask to be scraped, besides the tenants'"),
    "dashboards": Key("Your own dashboards: JSON files, or folders of them"),
    "prometheus": Key("The operator's Prometheus to serve, as `NAMESPACE/NAME`", unset="the only one"),
}

IMAGES = {
    "agent": Key(
        "The node agent. It needs `sh`, `head`, `seq`, `sleep` and `nsenter`;"
        " with tenants, also `httpd`, `wget` and `timeout`",
        "docker.io/library/busybox:1.37.0",
    ),
    "device_plugin": Key("NVIDIA's device plugin", "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"),
    "exporter": Key("dcgm-exporter", "nvcr.io/nvidia/k8s/dcgm-exporter:4.6.1-4.8.4-distroless"),
    "load": Key(
        "Runs the [probe's](verify.md#the-probe-pod) CUDA load. It needs `python3`, 3.9 or later, and glibc:"
        " Alpine will not do",
        "docker.io/library/python:3.13.15-slim-bookworm",
    ),
    "probe": Key(
        "dcgmproftester. It is pulled only if you name it, and then replaces `load` in the probe on whole GPUs",
        "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04",
    ),
    "dcgm": Key(
        "`nv-hostengine` and `dcgmi`, for [the test `dcgm`](vendor-tests.md)",
        "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04",
    ),
    "nccl": Key(
        "`all_reduce_perf`, for [the test `nccl`](vendor-tests.md)",
        "ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu24.04-nccl2.30.4-1-2eedd7c",
    ),
    "amd_device_plugin": Key("[AMD's](amd.md) device plugin", "docker.io/rocm/k8s-device-plugin:1.31.0.9"),
    "amd_exporter": Key("AMD's exporter", "docker.io/rocm/device-metrics-exporter:v1.5.1"),
    "amd_probe": Key("The load of the probe pod on AMD's GPUs. AMD publishes no small image with one"),
    "prometheus": Key("Prometheus", "quay.io/prometheus/prometheus:v3.13.2"),
    "alertmanager": Key("Alertmanager, 0.28 or later", "quay.io/prometheus/alertmanager:v0.34.0"),
    "grafana": Key("Grafana", "docker.io/grafana/grafana:13.2.0"),
    "registry": Key("Replaces the host of every image that you do not name"),
}

EVERY_RUN = {
    "kubeconfig": Key("The path of a kubeconfig", unset="see [Access](access.md)"),
    "context": Key("The kubeconfig's context", unset="the current one"),
    "only_pools": Key(
        "Limits the run to these pools, with commas between the names."
        " An empty value is refused, and so is `--limit`: see [Scope](input.md#scope)",
        unset="all",
    ),
    "only_nodes": Key(
        "Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool", unset="all"
    ),
    "only_namespaces": Key(
        "Gives a team its own [`usage`](usage.md) and [`verify`](verify.md#a-report-for-one-team)."
        " Every other playbook refuses it",
        unset="all",
    ),
    "agent": Key(
        "`disabled` runs no agent. Then NVML is not read, the driver is only verified,"
        " and MIG, time slicing and a cache cannot be set",
        "enabled",
    ),
    "rollout_timeout": Key("The longest wait for pods, for a reboot, and for a node's checks after maintenance", "10m"),
    "retry_for": Key(
        "How long an API server that stops answering, or is overloaded, is waited for",
        unset=f"`{OUTAGE}s`, and `{FIRST_CONTACT}s` until it has answered once",
    ),
    "report_dir": Key("Where the reports go", "reports"),
    "admission_confirm": Key("Switch placement to `deny` although running workloads break a rule", "false"),
    "quota_confirm": Key("Lower a tenant's quota although more than that is in use", "false"),
    "teardown_confirm": Key(
        "The pools whose AKS pool, MIG layout and cache may go, and `prometheus` for its volume."
        " See [Teardown](teardown.md)"
    ),
}

PROMETHEUS = {
    "prometheus_url": Key(
        "The address of [your own Prometheus](monitoring.md#your-own-stack)", unset="found by its Service"
    ),
    "prometheus_service": Key("Your own Prometheus's Service, as `NAMESPACE/NAME:PORT`", unset="found"),
    "prometheus_token": Key("A bearer token for `gpufleet_prometheus_url`"),
    "prometheus_ca_cert": Key("The CA certificate file for `gpufleet_prometheus_url`"),
    "prometheus_headers": Key("HTTP headers for Prometheus: a map, or `name=value` pairs with commas between them"),
    "prometheus_selector": Key("The labels of this cluster's series: a map, or `name=value` pairs"),
}

VERIFY = {
    "verify_probe": Key("A probe pod for each idle `pool`, each `node` with a free device, or `none`", "pool"),
    "verify_fail_on": Key("The mildest status that fails the play: `warn`, `unknown`, `fail` or `never`", "unknown"),
    "verify_settle": Key(
        "How long a node is read again while its metrics may only be late",
        unset="two of the exporter's intervals and 25 s; a minute more with another's Prometheus",
    ),
    "verify_amd_load": Key("The command of [AMD's probe](amd.md)", unset="the image's entry point"),
    "verify_probe_timeout": Key("How long a probe pod may take to start", "5m"),
    "verify_nvml_timeout": Key("How long NVML may take to answer", "20s"),
    "verify_alerts": Key(
        "`check` that alerts go somewhere, also `send` [a test alert](receivers.md#a-test-alert), or `none`", "check"
    ),
    "verify_throughput": Key("Measure each node's cache", "false"),
    "verify_save_evidence": Key("Also write `evidence.json`", "false"),
    "verify_from_evidence": Key("Judge this saved evidence, and no cluster"),
    "verify_baseline": Key("An earlier `verify.json`, to report [what has changed](verify.md#what-has-changed)"),
}

UPGRADE = {
    "upgrade_max_unavailable": Key(
        "The most nodes of the fleet that are out of service, or a share such as `10%`", "1"
    ),
    "upgrade_wait_for_jobs": Key("How long a cordoned node waits for its jobs", "0"),
    "upgrade_evict": Key("Evict the jobs that remain, instead of skipping the node", "false"),
    "upgrade_drain_timeout": Key("How long evictions are retried", "10m"),
    "upgrade_stop_after": Key("No further node is started after this time", unset="never"),
    "upgrade_os": Key("Also upgrade the OS's packages and kernel", "false"),
    "upgrade_probe": Key("Run CUDA on a node after a change of its driver, runtime or OS", "true"),
    "upgrade_measure": Key(
        "With `gpufleet_upgrade_probe`, also [compare the GPUs' speed](acceptance.md#in-an-upgrade)", "true"
    ),
    "upgrade_rollback": Key("Download the installed driver first, and put it back on a node that fails", "true"),
}

INCIDENTS = {
    "reason": Key("Why the nodes are [quarantined](incidents.md), in at most 500 characters", unset="none is recorded"),
    "diagnose_bug_report": Key(
        "Add `nvidia-bug-report.log.gz` to each bundle. It holds the node's command lines and addresses", "false"
    ),
    "repair_confirm": Key("The AKS nodes whose machine may be deleted, and replaced by a new one"),
    "repair_max_alike": Key(
        "With more nodes than this that failed alike within a day, `repair` takes no step. A count, or a share",
        unset="2, or 10% of the fleet if that is more",
    ),
}

USAGE = {
    "usage_window": Key("The time that [the report](usage.md) covers", "7d"),
    "usage_end": Key("When that time ends, like `2027-01-01`. With no zone it is UTC", unset="now"),
    "usage_by": Key("`namespace`, `workload`, `pod`, `pool` or `node`", "namespace"),
}

ALL = FLEET | EVERY_RUN | PROMETHEUS | VERIFY | UPGRADE | INCIDENTS | USAGE
