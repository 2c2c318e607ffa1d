---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main.yml:
    short_description: Runs the node agent on each pool
    description:
      - Runs the node agent, a privileged pod on each node of each pool. The collection uses the agent in place of SSH to
        read NVML and to change drivers, MIG layouts and disks. At boot the agent restores the node's MIG layout, power limit
        and cache.
      - The roles that need the agent run this role themselves. See Access (docs/access.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: A cluster that admits privileged pods in the namespace C(gpufleet-system).'
      - 'Limit: B(Anyone who may exec or create pods in C(gpufleet-system) is root on every GPU node.) See Security (docs/security.md).'
      - 'Limit: On a node without Python 3.9 or later, the agent cannot read NVML or change anything.'
      - 'Limit: With C(gpufleet_agent: disabled) no agent runs. MIG, time slicing, power limits and the cache then cannot
        be set.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # agent.yml
      - name: Run the node agent
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_agent
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          agent:
            type: raw
            description: The node agent. It needs C(sh), C(head), C(seq), C(sleep) and C(nsenter); with tenants, also C(httpd),
              C(wget) and C(timeout).
            default: docker.io/library/busybox:1.37.0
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
      gpufleet_pools:
        type: raw
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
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
