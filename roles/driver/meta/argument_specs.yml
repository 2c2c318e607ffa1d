---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Installs the driver on nodes that have none, sets up idle ones, and lists what waits for an upgrade
    description:
      - Installs the NVIDIA driver and container toolkit on nodes that have no driver. On idle nodes that have the right version,
        it corrects the rest of the set-up, such as the container runtime. It lists the nodes that must wait for the playbook
        C(upgrade).
      - See Drivers (docs/drivers.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The node agent, and Python 3.9 or later on the nodes. The role installs the agent first.'
      - 'Needs: Nodes with systemd, and apt or dnf 4, that can reach NVIDIA''s package repository or your mirror of it.'
      - 'Limit: It evicts no pod and reboots no node. A busy node, and any change of version, waits for the playbook C(upgrade).'
      - 'Limit: A pool without C(driver) keeps the driver that it has.'
      - 'Limit: A driver that comes from a node image, the GPU Operator or a C(.run) installer is never replaced.'
      - 'Limit: Secure Boot is refused, unless DKMS''s key is enrolled.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
          driver: {version: "580.178.04"}
      ---
      # driver.yml
      - name: Install the driver
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.driver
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
          driver:
            type: raw
            description: 'The driver''s version and set-up. See Drivers (docs/drivers.md). Default: as found.'
          owners:
            type: raw
            description: 'Who manages C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See
              Pools (docs/pools.md). Default: each C(auto).'
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_upgrade_max_unavailable:
        type: raw
        description: The most nodes of the fleet that are out of service, or a share such as C(10%).
        default: '1'
      gpufleet_upgrade_rollback:
        type: raw
        description: Download the installed driver first, and put it back on a node that fails.
        default: 'true'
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
