---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Gives each tenant a namespace, a quota and network policies
    description:
      - Gives each team a namespace with a GPU quota, a Pod Security level and network policies. A namespace that already
        exists is adopted.
      - See Placement and tenants (docs/tenants.md) for the keys of a tenant.
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: For the network policies to have any effect, a network plugin that enforces them.'
      - 'Limit: B(By default a tenant''s pods reach neither the internet nor the API server.) Add C(egress) rules, or set
        C(network: open).'
      - 'Limit: Once a quota names one GPU resource, every other GPU resource gets a limit of 0.'
      - 'Limit: A quota is not lowered below what is in use, unless you set C(gpufleet_quota_confirm).'
      - 'Limit: A tenant that you remove from the list loses its quota and policies. Its namespace is never deleted.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_quota_confirm:
        type: raw
        description: 'Lower a tenant''s quota although more than that is in use. Default: C(false).'
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      gpufleet_tenants:
        - name: gpu-training
          quota: {nvidia.com/gpu: 16}
      ---
      # tenants.yml
      - name: Set up the tenants
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.tenants
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_quota_confirm:
        type: raw
        description: Lower a tenant's quota although more than that is in use.
        default: 'false'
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
