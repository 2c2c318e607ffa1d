---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  change.yml:
    short_description: Internal. Changes the driver of a node that is in maintenance, or puts the earlier one back
    version_added: 0.2.0
    description:
      - B(This role is internal.) The role C(driver) and the playbook C(upgrade) run it, so your playbooks do not need to
        name it.
      - Changes the driver of one node that is in maintenance, or puts the earlier driver back. It has no entry point C(main).
      - See Drivers (docs/drivers.md).
      - 'Needs: A node that the role C(maintenance) has cordoned and drained. Include this role from the files that C(maintenance_tasks)
        and C(maintenance_undo_tasks) name.'
      - 'Needs: C(driver_plan), the result of the module C(fleet_driver).'
      - 'Limit: It does not reboot the node. If the change needs a reboot, the task fails, unless the caller has set C(node_driver_may_reboot).'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      driver_plan:
        type: dict
        description: The result of the module C(fleet_driver).
      maintenance_node:
        type: str
        description: The node. The role C(maintenance) sets it.
      node_driver_may_reboot:
        type: bool
        default: false
        description: Whether the caller will reboot the node if the change needs it.
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
          driver: {version: "580.178.04"}
      ---
      # upgrade.yml
      - name: Roll out the driver
        ansible.builtin.import_playbook: gpufleet.cluster.upgrade
  undo.yml:
    short_description: Puts the earlier driver and container runtime back
    description: It takes the same variables as C(change.yml).
    options: {}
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
      gpufleet_upgrade_os:
        type: raw
        description: Also upgrade the OS's packages and kernel.
        default: 'false'
      gpufleet_upgrade_rollback:
        type: raw
        description: Download the installed driver first, and put it back on a node that fails.
        default: 'true'
