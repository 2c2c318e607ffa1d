---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Keeps GPU nodes for GPU work, and GPU work on GPU nodes
    description:
      - Creates admission policies that keep pods without a GPU off the GPU nodes, and that catch GPU pods which could never
        be scheduled. By default the policies only warn.
      - See Placement and tenants (docs/tenants.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: Kubernetes 1.30 or later, for ValidatingAdmissionPolicy.'
      - 'Limit: It does not switch to C(deny) while running workloads break a rule, unless you set C(gpufleet_admission_confirm).'
      - 'Limit: It evicts no pod. DaemonSets'' pods and the system namespaces are exempt.'
      - 'Limit: The rules cannot see C(NVIDIA_VISIBLE_DEVICES) where it comes from an image or from C(envFrom).'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      gpufleet_admission:
        type: raw
        description: 'Which pods may run on GPU nodes. See Placement and tenants (docs/tenants.md). Default: warns.'
      gpufleet_admission_confirm:
        type: raw
        description: 'Switch placement to C(deny) although running workloads break a rule. Default: C(false).'
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      gpufleet_admission: {mode: deny}
      ---
      # placement.yml
      - name: Keep GPU nodes for GPU jobs
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_pools
          - gpufleet.cluster.placement
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_admission:
        type: raw
        description: 'Which pods may run on GPU nodes. See Placement and tenants (docs/tenants.md). Default: warns.'
      gpufleet_admission_confirm:
        type: raw
        description: Switch placement to C(deny) although running workloads break a rule.
        default: 'false'
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          taints:
            type: raw
            description: 'Taints to set, as strings or as maps of C(key), C(value) and C(effect). C([]) is none. Default:
              the vendor''s: C(nvidia.com/gpu=present:NoSchedule).'
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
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
