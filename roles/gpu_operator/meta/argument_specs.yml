---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Drives NVIDIA's GPU Operator where the cluster has it, and installs the vendors' operators on request
    description:
      - Configures NVIDIA's GPU Operator from your pools' settings, where the cluster has the operator. With C(gpufleet_operator),
        it also installs NVIDIA's or AMD's operator with Helm. On other clusters it changes nothing.
      - See The GPU Operator (docs/operator.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: To install an operator: C(helm) 3.13 or later on the controller''s PATH.'
      - 'Limit: A new driver version, chart version or chart values can restart the driver, so they wait for the playbook
        C(upgrade).'
      - 'Limit: If GitOps manages the C(ClusterPolicy), it will undo these settings. Set the pool''s C(owners) to C(external)
        instead.'
      - 'Limit: The operator has one MIG strategy and one driver version for the whole cluster.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      gpu_operator_may_disrupt:
        type: bool
        description: Whether to make changes that restart the driver. The playbook C(upgrade) sets it.
      gpufleet_operator:
        type: raw
        description: A vendor's operator to install with Helm. See The GPU Operator (docs/operator.md).
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # operator.yml
      - name: Configure the GPU Operator
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_pools
          - gpufleet.cluster.gpu_operator
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_operator:
        type: raw
        description: A vendor's operator to install with Helm. See The GPU Operator (docs/operator.md).
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          owners:
            type: raw
            description: 'Who manages C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See
              Pools (docs/pools.md). Default: each C(auto).'
          taints:
            type: raw
            description: 'Taints to set, as strings or as maps of C(key), C(value) and C(effect). C([]) is none. Default:
              the vendor''s: C(nvidia.com/gpu=present:NoSchedule).'
          driver:
            type: raw
            description: 'The driver''s version and set-up. See Drivers (docs/drivers.md). Default: as found.'
          mig:
            type: raw
            description: 'The MIG layout. See MIG and time slicing (docs/mig.md). Default: as found.'
          time_slicing:
            type: raw
            description: 'How many pods share each GPU. See Time slicing (docs/mig.md). Default: as found.'
      gpufleet_monitoring:
        type: dict
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
        options:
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
      gpufleet_upgrade_evict:
        type: raw
        description: Evict the jobs that remain, instead of skipping the node.
        default: 'false'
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
