---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main.yml:
    short_description: Internal. Checks the description, and records the fleet in the cluster
    description:
      - B(This role is internal.) Other roles of the collection run it, so your playbooks do not need to name it.
      - Checks every C(gpufleet_*) variable, finds each pool's nodes, and tries the pods of the play's roles in a dry run.
        Only then does it create the collection's namespaces and record the fleet in the cluster. It runs once in a play,
        before the first role that depends on it.
      - Variables (docs/variables.md) lists every variable that it checks, and Input (docs/input.md) has the spellings that
        it accepts.
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Limit: A cluster that records another C(gpufleet_name) is refused.'
      - 'Limit: C(--limit) is refused. Use C(gpufleet_only_pools) or C(gpufleet_only_nodes).'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # fleet.yml
      - name: Check the description
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.fleet
        tasks:
          - name: List the pools
            ansible.builtin.debug:
              msg: "{{ fleet_plan.pools | map(attribute='name') }}"
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_pools:
        type: raw
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
      gpufleet_monitoring:
        type: dict
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
        options:
          stack:
            type: raw
            description: C(bundled) installs Prometheus and Grafana; C(existing) installs neither.
            default: auto
