---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main.yml:
    short_description: Internal. Finds the kubelet root and the NVIDIA runtime of each node
    description:
      - B(This role is internal.) The roles C(device_plugin) and C(exporter) run it, so your playbooks do not need to name
        it.
      - Finds each node's kubelet root directory and NVIDIA container runtime, which the device plugin and the exporter need.
        Where no RuntimeClass names that runtime, it creates one.
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The node agent, and Python 3.9 or later on the nodes. The role installs the agent first.'
      - 'Limit: Without the agent nothing can be read from the nodes. Set the pool''s C(kubelet_root) and C(runtime_class)
        if they are not the usual ones.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # runtimes.yml
      - name: Find the nodes' runtimes
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_setup
        tasks:
          - name: Show what was found
            ansible.builtin.debug:
              msg: "{{ node_setup_found.variants }}"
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
          kubelet_root:
            type: raw
            description: 'The kubelet''s C(--root-dir). Default: read from the node.'
          runtime_class:
            type: raw
            description: 'The RuntimeClass that gives a pod its GPUs. C(default) is none. Default: read from the node.'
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
