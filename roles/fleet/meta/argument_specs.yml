---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main.yml:
    short_description: Internal. Checks the description, and records the fleet in the cluster
    description:
      - B(This role is internal.) Other roles of the collection run it, so your playbooks do not need to name it.
      - Checks every C(gpufleet_*) variable, finds each pool's nodes, and tries the pods of the play's roles in a dry run.
        Only then does it create the collection's namespaces and record the fleet in the cluster. It runs once in a play,
        before the first role that depends on it.
      - See Variables (docs/variables.md) and Input (docs/input.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Limit: A cluster that records another C(gpufleet_name) is refused.'
      - 'Limit: C(--limit) is refused. Use C(gpufleet_only_pools) or C(gpufleet_only_nodes).'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # fleet.yml
      - name: Check the description
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.fleet
        tasks:
          - name: List the pools
            ansible.builtin.debug:
              msg: "{{ fleet_plan.pools | map(attribute='name') }}"
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_name:
        type: raw
        description: It is recorded in the cluster, and a run with another name is refused there. It is required in a fleet's
          description.
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          name:
            type: raw
            description: Up to 40 lower-case letters, digits and dashes. It is required in a fleet's description.
          selector:
            type: raw
            description: 'Labels that the pool''s nodes have from the start. A node can be in one pool only. Default: this
              or C(aks).'
          aks:
            type: raw
            description: A node pool to make, or to use. See AKS (docs/aks.md).
          vendor:
            type: raw
            description: Or C(amd) (docs/amd.md).
            default: nvidia
          taints:
            type: raw
            description: 'Strings, or maps of C(key), C(value) and C(effect). C([]) is none. Default: the vendor''s: C(nvidia.com/gpu=present:NoSchedule).'
          labels:
            type: raw
            description: Labels to set.
          take_over:
            type: raw
            description: Replace another owner's value of one of these labels or taints.
            default: 'false'
          expect:
            type: raw
            description: 'C(gpus) on each node; C(model), as whole words of the GPU''s name, such as C(H100); C(cuda), the
              version that jobs need; and C(rdma_ports), the InfiniBand or RoCE ports that are up on each node. Default: not
              checked.'
          driver:
            type: raw
            description: 'See Drivers (docs/drivers.md). Default: as found.'
          cache:
            type: raw
            description: 'See The NVMe cache (docs/cache.md). Default: as found.'
          mig:
            type: raw
            description: 'See MIG and time slicing (docs/mig.md). Default: as found.'
          time_slicing:
            type: raw
            description: 'See MIG and time slicing (docs/mig.md). Default: as found.'
          power_limit_watts:
            type: raw
            description: 'Each GPU''s power limit (docs/power.md). Default: as found.'
          acceptance:
            type: raw
            description: 'See Variables (docs/variables.md). Default: only C(load), and no gate.'
          owners:
            type: raw
            description: 'For C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See Pools
              (docs/pools.md). Default: each C(auto).'
          runtime_class:
            type: raw
            description: 'The RuntimeClass that gives a pod its GPUs. C(default) is none. Default: read from the node.'
          kubelet_root:
            type: raw
            description: 'The kubelet''s C(--root-dir). Default: read from the node.'
          price:
            type: raw
            description: The price of one GPU-hour, for C(usage) (docs/usage.md).
      gpufleet_monitoring:
        type: dict
        description: See Variables (docs/variables.md).
        options:
          stack:
            type: raw
            description: C(bundled) installs Prometheus and Grafana; C(existing) installs neither.
            default: auto
          shards:
            type: raw
            description: How many Prometheuses share the nodes (docs/sizing.md), and write to your store. At most 16.
            default: '1'
          interval:
            type: raw
            description: Between the exporter's collections, and between scrapes. The default grows with the fleet (docs/sizing.md).
            default: 10s
          counters:
            type: raw
            description: 'Replaces the list of DCGM fields. An entry is a name, or a map of C(name), C(type) and C(help).
              Default: see Monitoring (docs/monitoring.md).'
          counters_file:
            type: raw
            description: Replaces that list with a counters file (docs/input.md) of dcgm-exporter.
          extra_counters:
            type: raw
            description: Adds to that list.
          retention:
            type: raw
            description: How long Prometheus keeps data, while it fits in 80% of C(storage_size).
            default: 35d
          storage_size:
            type: raw
            description: The size of Prometheus's volume. The default grows with the fleet (docs/sizing.md).
            default: 50Gi
          storage_class:
            type: raw
            description: 'Its StorageClass. Default: the default class.'
          cpu_request:
            type: raw
            description: Prometheus's. The default grows with the fleet (docs/sizing.md).
            default: 100m
          memory_request:
            type: raw
            description: Prometheus's. The default grows with the fleet (docs/sizing.md).
            default: 256Mi
          memory_limit:
            type: raw
            description: Prometheus's. The default grows with the fleet (docs/sizing.md).
            default: 4Gi
          node_selector:
            type: raw
            description: The labels of the nodes for Prometheus, Alertmanager and Grafana.
          tolerate:
            type: raw
            description: A list of taints that they tolerate.
          receivers:
            type: raw
            description: Who is told of alerts, by an Alertmanager of ours. See Getting alerts (docs/receivers.md).
          alertmanagers:
            type: raw
            description: Your own Alertmanagers. See Monitoring (docs/monitoring.md).
          remote_write:
            type: raw
            description: Where samples go.
          secrets:
            type: raw
            description: The Secrets for those two.
          external_labels:
            type: raw
            description: 'Labels on what is sent there. Default: the fleet''s name as C(cluster).'
          scrape_namespaces:
            type: raw
            description: Beside the tenants', where pods may ask to be scraped.
          dashboards:
            type: raw
            description: 'Your own dashboards: JSON files, or folders of them.'
          prometheus:
            type: raw
            description: 'The operator''s Prometheus to serve, as C(NAMESPACE/NAME). Default: the only one.'
      gpufleet_images:
        type: dict
        description: See Variables (docs/variables.md).
        options:
          agent:
            type: raw
            description: It needs C(sh), C(head), C(seq), C(sleep) and C(nsenter); with tenants, also C(httpd), C(wget) and
              C(timeout).
            default: docker.io/library/busybox:1.37.0
          device_plugin:
            type: raw
            description: NVIDIA's device plugin.
            default: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
          exporter:
            type: raw
            description: dcgm-exporter.
            default: nvcr.io/nvidia/k8s/dcgm-exporter:4.6.1-4.8.4-distroless
          load:
            type: raw
            description: 'Runs the probe''s (docs/verify.md) CUDA load. It needs C(python3), 3.9 or later, and glibc: Alpine
              will not do.'
            default: docker.io/library/python:3.13.15-slim-bookworm
          probe:
            type: raw
            description: dcgmproftester. It is pulled only if you name it, and then replaces C(load) in the probe on whole
              GPUs.
            default: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
          dcgm:
            type: raw
            description: C(nv-hostengine) and C(dcgmi), for the test C(dcgm) (docs/vendor-tests.md).
            default: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
          nccl:
            type: raw
            description: C(all_reduce_perf), for the test C(nccl) (docs/vendor-tests.md).
            default: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu24.04-nccl2.30.4-1-2eedd7c
          amd_device_plugin:
            type: raw
            description: AMD's (docs/amd.md) device plugin.
            default: docker.io/rocm/k8s-device-plugin:1.31.0.9
          amd_exporter:
            type: raw
            description: AMD's exporter.
            default: docker.io/rocm/device-metrics-exporter:v1.5.1
          amd_probe:
            type: raw
            description: The load of the probe pod on AMD's GPUs. AMD publishes no small image with one.
          prometheus:
            type: raw
            description: Prometheus.
            default: quay.io/prometheus/prometheus:v3.13.2
          alertmanager:
            type: raw
            description: Alertmanager, 0.28 or later.
            default: quay.io/prometheus/alertmanager:v0.34.0
          grafana:
            type: raw
            description: Grafana.
            default: docker.io/grafana/grafana:13.2.0
          registry:
            type: raw
            description: Replaces the host of every image that you do not name.
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_admission:
        type: raw
        description: 'Which pods may run on GPU nodes. See Placement and tenants (docs/tenants.md). Default: warns.'
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_gpu_resources:
        type: raw
        description: More resource names that count GPUs. See Other allocators (docs/allocators.md).
      gpufleet_operator:
        type: raw
        description: A vendor's operator to install with Helm. See The GPU Operator (docs/operator.md).
      gpufleet_checks:
        type: raw
        description: Your own checks. See Verification (docs/verify.md).
      gpufleet_waivers:
        type: raw
        description: Known failures, each with an end date. See Verification (docs/verify.md).
      gpufleet_kubeconfig:
        type: raw
        description: 'The path of a kubeconfig. Default: see Access (docs/access.md).'
      gpufleet_context:
        type: raw
        description: 'Its context. Default: the current one.'
      gpufleet_only_pools:
        type: raw
        description: 'Names, with commas between them. An empty one is refused, and so is C(--limit): see Scope (docs/input.md).
          Default: all.'
      gpufleet_only_nodes:
        type: raw
        description: 'Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool. Default:
          all.'
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_rollout_timeout:
        type: raw
        description: The longest wait for pods, for a reboot, and for a node's checks after maintenance.
        default: 10m
      gpufleet_retry_for:
        type: raw
        description: 'How long an API server that stops answering, or is overloaded, is waited for. Default: C(120s), and
          C(8s) until it has answered once.'
      gpufleet_report_dir:
        type: raw
        description: Where the reports go.
        default: reports
      gpufleet_admission_confirm:
        type: raw
        description: Switch placement to C(deny) although running workloads break a rule.
        default: 'false'
      gpufleet_quota_confirm:
        type: raw
        description: Lower a tenant's quota although more than that is in use.
        default: 'false'
      gpufleet_teardown_confirm:
        type: raw
        description: The pools whose AKS pool, MIG layout and cache may go, and C(prometheus) for its volume. See Teardown
          (docs/teardown.md).
      gpufleet_prometheus_url:
        type: raw
        description: 'The address of your own Prometheus (docs/monitoring.md). Default: found by its Service.'
      gpufleet_prometheus_service:
        type: raw
        description: 'Or its Service, as C(NAMESPACE/NAME:PORT). Default: found.'
      gpufleet_prometheus_token:
        type: raw
        description: A bearer token for that address.
      gpufleet_prometheus_ca_cert:
        type: raw
        description: The file of its certificate authority.
      gpufleet_prometheus_headers:
        type: raw
        description: 'More headers: a map, or C(name=value) with commas between the pairs.'
      gpufleet_prometheus_selector:
        type: raw
        description: The labels of this cluster's series, in the same form.
      gpufleet_verify_probe:
        type: raw
        description: A probe pod for each idle C(pool), each C(node) with a free device, or C(none).
        default: pool
      gpufleet_verify_fail_on:
        type: raw
        description: 'The mildest status that fails the play: C(warn), C(unknown), C(fail) or C(never).'
        default: unknown
      gpufleet_verify_settle:
        type: raw
        description: 'How long a node is read again while its metrics may only be late. Default: two of the exporter''s intervals
          and 25 s; a minute more with another''s Prometheus.'
      gpufleet_verify_amd_load:
        type: raw
        description: 'The command of AMD''s probe (docs/amd.md). Default: the image''s entry point.'
      gpufleet_verify_probe_timeout:
        type: raw
        description: How long a probe pod may take to start.
        default: 5m
      gpufleet_verify_nvml_timeout:
        type: raw
        description: How long NVML may take to answer.
        default: 20s
      gpufleet_verify_alerts:
        type: raw
        description: C(check) that alerts go somewhere, also C(send) a test alert (docs/receivers.md), or C(none).
        default: check
      gpufleet_verify_throughput:
        type: raw
        description: Measure each node's cache.
        default: 'false'
      gpufleet_verify_save_evidence:
        type: raw
        description: Also write C(evidence.json).
        default: 'false'
      gpufleet_verify_from_evidence:
        type: raw
        description: Judge this saved evidence, and no cluster.
      gpufleet_upgrade_max_unavailable:
        type: raw
        description: The most nodes of the fleet that are out of service, or a share such as C(10%).
        default: '1'
      gpufleet_upgrade_wait_for_jobs:
        type: raw
        description: How long a cordoned node waits for its jobs.
        default: '0'
      gpufleet_upgrade_evict:
        type: raw
        description: Evict the jobs that remain, instead of skipping the node.
        default: 'false'
      gpufleet_upgrade_drain_timeout:
        type: raw
        description: How long evictions are retried.
        default: 10m
      gpufleet_upgrade_stop_after:
        type: raw
        description: 'No further node is started after this time. Default: never.'
      gpufleet_upgrade_os:
        type: raw
        description: Also upgrade the OS's packages and kernel.
        default: 'false'
      gpufleet_upgrade_probe:
        type: raw
        description: Run CUDA on a node after a change of its driver, runtime or OS.
        default: 'true'
      gpufleet_upgrade_measure:
        type: raw
        description: With that probe, also compare the GPUs' speed (docs/acceptance.md).
        default: 'true'
      gpufleet_upgrade_rollback:
        type: raw
        description: Download the installed driver first, and put it back on a node that fails.
        default: 'true'
      gpufleet_reason:
        type: raw
        description: 'Why the nodes are quarantined (docs/incidents.md), in at most 500 characters. Default: none is recorded.'
      gpufleet_diagnose_bug_report:
        type: raw
        description: Add C(nvidia-bug-report.log.gz) to each bundle. It holds the node's command lines and addresses.
        default: 'false'
      gpufleet_repair_confirm:
        type: raw
        description: The AKS nodes whose machine may be deleted, and replaced by a new one.
      gpufleet_repair_max_alike:
        type: raw
        description: 'With more nodes than this that failed alike within a day, C(repair) takes no step. A count, or a share.
          Default: 2, or 10% of the fleet if that is more.'
      gpufleet_usage_window:
        type: raw
        description: The time that the report (docs/usage.md) covers.
        default: 7d
      gpufleet_usage_end:
        type: raw
        description: 'When that time ends, like C(2027-01-01). With no zone it is UTC. Default: now.'
      gpufleet_usage_by:
        type: raw
        description: C(namespace), C(workload), C(pod), C(pool) or C(node).
        default: namespace
