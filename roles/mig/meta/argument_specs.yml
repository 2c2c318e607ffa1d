---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Gives idle nodes their MIG layout and time slicing, and lists the busy ones
    description:
      - 'Applies each pool''s MIG layout and time slicing to its idle nodes, one node at a time, and lists the busy nodes.
        Every node is planned first: if a layout does not fit a GPU, nothing is changed.'
      - See MIG and time slicing (docs/mig.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The node agent, and Python 3.9 or later on the nodes. The role installs the agent first.'
      - 'Needs: A loaded NVIDIA driver and, for C(mig), GPUs that support MIG.'
      - 'Limit: It evicts no pod and reboots no node. A busy node, or a change of MIG mode that needs a reboot, waits for
        the playbook C(upgrade).'
      - 'Limit: Leaving C(mig) or C(time_slicing) out keeps what a node has. Turn them off with C(layout: disabled) and C(replicas:
        1).'
      - 'Limit: A new layout can rename the GPU resource, for example from C(nvidia.com/gpu) to C(nvidia.com/mig-1g.10gb).
        Pods that ask for the old name stay Pending.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: inference
          selector: {rack: r13}
          mig: {layout: {1g.10gb: 5, 2g.20gb: 1}}
      ---
      # mig.yml
      - name: Partition the GPUs, and offer the slices to pods
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.mig
          - gpufleet.cluster.device_plugin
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
          mig:
            type: raw
            description: 'The MIG layout. See MIG and time slicing (docs/mig.md). Default: as found.'
          time_slicing:
            type: raw
            description: 'How many pods share each GPU. See Time slicing (docs/mig.md). Default: as found.'
          owners:
            type: raw
            description: 'Who manages C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See
              Pools (docs/pools.md). Default: each C(auto).'
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_upgrade_max_unavailable:
        type: raw
        description: The most nodes of the fleet that are out of service, or a share such as C(10%).
        default: '1'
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
