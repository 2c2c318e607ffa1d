---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Runs dcgm-exporter on each pool that has none
    description:
      - Runs dcgm-exporter, or AMD's exporter, on each pool, so that each GPU's metrics name the pod that holds it. A pool
        where someone else's exporter already runs is left to that exporter.
      - See Monitoring (docs/monitoring.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The GPU driver on the nodes and, for NVIDIA, the container toolkit.'
      - 'Needs: A cluster that admits privileged pods in the namespace C(gpufleet-system).'
      - 'Limit: It stores no metrics. The role C(prometheus) does that.'
      - 'Limit: A DCGM field that the exporter does not know stops the exporter. The run then fails with the exporter''s own
        message.'
      - 'Limit: Raw series repeat a GPU''s power for each MIG slice and each pod that shares it. Query the recorded series
        (docs/series.md) instead.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      gpufleet_monitoring:
        interval: 30s
        extra_counters: [DCGM_FI_DEV_ENC_UTIL]
      ---
      # exporter.yml
      - name: Export the GPUs' metrics
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.exporter
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_monitoring:
        type: dict
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
        options:
          interval:
            type: raw
            description: The time between the exporter's collections, and between scrapes. The default grows with the fleet
              (docs/sizing.md).
            default: 10s
          counters:
            type: raw
            description: 'Replaces the list of DCGM fields. An entry is a name, or a map of C(name), C(type) and C(help).
              Default: see Monitoring (docs/monitoring.md).'
          counters_file:
            type: raw
            description: Replaces the DCGM fields with a counters file (docs/input.md) of dcgm-exporter.
          extra_counters:
            type: raw
            description: DCGM fields to collect in addition.
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          vendor:
            type: raw
            description: 'The GPUs'' vendor: C(nvidia) or C(amd) (docs/amd.md).'
            default: nvidia
          owners:
            type: raw
            description: 'Who manages C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See
              Pools (docs/pools.md). Default: each C(auto).'
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          exporter:
            type: raw
            description: dcgm-exporter.
            default: nvcr.io/nvidia/k8s/dcgm-exporter:4.6.1-4.8.4-distroless
          amd_exporter:
            type: raw
            description: AMD's exporter.
            default: docker.io/rocm/device-metrics-exporter:v1.5.1
          registry:
            type: raw
            description: Replaces the host of every image that you do not name.
      gpufleet_rollout_timeout:
        type: raw
        description: The longest wait for pods, for a reboot, and for a node's checks after maintenance.
        default: 10m
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_only_pools:
        type: raw
        description: 'Limits the run to these pools, with commas between the names. An empty value is refused, and so is C(--limit):
          see Scope (docs/input.md). Default: all.'
      gpufleet_only_nodes:
        type: raw
        description: 'Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool. Default:
          all.'
      gpufleet_kubeconfig:
        type: raw
        description: 'The path of a kubeconfig. Default: see Access (docs/access.md).'
      gpufleet_context:
        type: raw
        description: 'The kubeconfig''s context. Default: the current one.'
      gpufleet_retry_for:
        type: raw
        description: 'How long an API server that stops answering, or is overloaded, is waited for. Default: C(120s), and
          C(8s) until it has answered once.'
      gpufleet_gpu_resources:
        type: raw
        description: More resource names that count GPUs. See Other allocators (docs/allocators.md).
