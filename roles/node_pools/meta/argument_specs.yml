---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Makes the AKS pools, and labels and taints the nodes of each pool
    description:
      - Labels and taints the nodes of each pool, so that only GPU jobs are scheduled there. For a pool with C(aks), it first
        creates or updates the AKS node pool.
      - See Pools (docs/pools.md) and AKS (docs/aks.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: For AKS pools: C(gpufleet_aks), an Azure sign-in, and the packages of C(requirements-azure.txt).'
      - 'Limit: It ends no pod. A C(NoExecute) taint that would evict a pod, or a label change that would end a DaemonSet''s
        pod, waits for the playbook C(upgrade).'
      - 'Limit: A label or taint that already has someone else''s value is refused, unless the pool has C(take_over).'
      - 'Limit: Outside AKS, a node that joins later is labelled and tainted only at the next run.'
      - 'Limit: A pool that you remove from C(gpufleet_pools) is left as it is, with a warning. The playbook C(teardown) removes
        it.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      node_pools_leave_failed:
        type: bool
        description: Whether to leave a failed AKS pool for a later step. The playbook C(upgrade) sets it.
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_pools:
        type: raw
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_monitoring:
        type: raw
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
      gpufleet_images:
        type: raw
        description: The container images to use. See its keys (docs/variables.md).
      gpufleet_kubeconfig:
        type: raw
        description: 'The path of a kubeconfig. Default: see Access (docs/access.md).'
      gpufleet_context:
        type: raw
        description: 'The kubeconfig''s context. Default: the current one.'
      gpufleet_only_pools:
        type: raw
        description: 'Limits the run to these pools, with commas between the names. An empty value is refused, and so is C(--limit):
          see Scope (docs/input.md). Default: all.'
      gpufleet_only_nodes:
        type: raw
        description: 'Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool. Default:
          all.'
      gpufleet_agent:
        type: raw
        description: 'C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set. Default: C(enabled).'
      gpufleet_rollout_timeout:
        type: raw
        description: 'The longest wait for pods, for a reboot, and for a node''s checks after maintenance. Default: C(10m).'
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
          labels: {team: vision}
          taints: [nvidia.com/gpu=present:NoSchedule]
      ---
      # pools.yml
      - name: Label and taint the GPU nodes
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_pools
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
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
          labels:
            type: raw
            description: Labels to set.
          taints:
            type: raw
            description: 'Taints to set, as strings or as maps of C(key), C(value) and C(effect). C([]) is none. Default:
              the vendor''s: C(nvidia.com/gpu=present:NoSchedule).'
          take_over:
            type: raw
            description: Replace another owner's value of one of these labels or taints.
            default: 'false'
          aks:
            type: raw
            description: A node pool to make, or to use. See AKS (docs/aks.md).
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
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
