---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Makes the local disks of each node a cache, and gives namespaces a claim on it
    description:
      - Formats each node's blank local NVMe disks as one file system for scratch data, and gives the namespaces that you
        name a PersistentVolumeClaim on it. Several disks become a RAID 0.
      - See The NVMe cache (docs/cache.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The node agent, and Python 3.9 or later on the nodes. The role installs the agent first.'
      - 'Needs: xfsprogs or e2fsprogs on the nodes, and mdadm where a node has several disks.'
      - 'Limit: B(The data is lost with the VM, or when any one disk fails.) It survives a reboot.'
      - 'Limit: A disk that is in use is never taken. A disk that holds data is taken only if C(erase) has its serial number.'
      - 'Limit: Each node has its own content, and the namespaces share the space with no quota.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
          cache: {path: /mnt/gpu-cache, namespaces: [vision]}
      ---
      # cache.yml
      - name: Build the cache
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.nvme_cache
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
          cache:
            type: raw
            description: 'Local disks as scratch space. See The NVMe cache (docs/cache.md). Default: as found.'
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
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
