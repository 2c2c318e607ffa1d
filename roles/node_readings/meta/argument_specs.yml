---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Internal. Reads each node once for the roles that follow, which saves time in a large fleet
    description:
      - B(This role is internal.) The playbook C(site) runs it, so your playbooks do not need to name it.
      - Reads each node's state once, so that the roles after it do not each have to ask the node. It only saves time, in
        a large fleet.
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The node agent, and Python 3.9 or later on the nodes. The role installs the agent first.'
      - 'Limit: It cannot see what your own tasks change on the nodes. Leave it out of a play that has such tasks between
        these roles.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # nodes.yml
      - name: Set up the nodes
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_readings
          - gpufleet.cluster.driver
          - gpufleet.cluster.mig
          - gpufleet.cluster.nvme_cache
          - gpufleet.cluster.device_plugin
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
      gpufleet_upgrade_rollback:
        type: raw
        description: Download the installed driver first, and put it back on a node that fails.
        default: 'true'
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
