---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml
  vars:
    plan_playbook: upgrade

- name: Find the nodes that need a disruptive change
  hosts: localhost
  gather_facts: false
  roles:
    - {role: gpufleet.cluster.node_pools, node_pools_leave_failed: true}
    - {role: gpufleet.cluster.gpu_operator, gpu_operator_may_disrupt: true}
    - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
  tasks:
    - name: Plan the AKS pools, and check their quota
      gpufleet.cluster.fleet_aks:
        step: plan
      register: upgrade_aks
      when: fleet_plan.aks

    - name: Plan the layout and the sharing
      ansible.builtin.import_role:
        name: gpufleet.cluster.mig
        tasks_from: plan

    - name: Plan the driver and the OS, and download their packages
      gpufleet.cluster.fleet_driver:
        pools: "{{ fleet_plan.pools }}"
        state: prepared
      register: upgrade_drivers

    - name: Show the plan
      ansible.builtin.debug:
        msg: "{{ upgrade_lines }}"
      vars:
        upgrade_lines: "{{ upgrade_drivers.lines + upgrade_aks.lines | default([]) }}"
      when: upgrade_lines | length > 0

    # It must be able to name sharers before a node has any.
    - name: Update the exporter
      ansible.builtin.import_role:
        name: gpufleet.cluster.exporter
        allow_duplicates: false

    - name: Apply the deferred label changes
      ansible.builtin.import_tasks: tasks/upgrade_labels.yml

    - name: Work out each node's upgrade steps
      gpufleet.cluster.upgrade_info:
        pools: "{{ fleet_plan.pools }}"
        deferred_taints: "{{ node_pools_marked.results | map(attribute='deferred_taints') }}"
        marked: "{{ upgrade_labels.finished_nodes }}"
        drivers: "{{ upgrade_drivers.changes | list }}"
        reboots: "{{ upgrade_drivers.reboots }}"
        operator_drivers: "{{ gpu_operator_plan.nodes | default([]) }}"
        layouts: "{{ mig_plan.pending | default([]) }}"
      register: upgrade_plan

    - name: Order the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: plan
      vars:
        maintenance_nodes: "{{ upgrade_plan.nodes }}"
        maintenance_builtin: true
        maintenance_drain: gpu
        maintenance_drain_all: "{{ upgrade_plan.drain_all }}"

- name: Maintain each node
  ansible.builtin.import_playbook: plays/roll_out.yml
  vars:
    upgrade_fleet: "{{ hostvars.localhost.upgrade_plan }}"
    upgrade_steps: "{{ upgrade_fleet.steps[inventory_hostname] | default(upgrade_fleet.default_steps) }}"
    driver_plan: "{{ hostvars.localhost.upgrade_drivers }}"
    maintenance_builtin: true
    maintenance_revision: "{{ hostvars.localhost.fleet_plan.revision }}"
    maintenance_drain: "{{ upgrade_steps.drain }}"
    maintenance_probe: "{{ upgrade_steps.probe }}"
    maintenance_undo_tasks: "{{ playbook_dir ~ '/../tasks/undo_upgrade.yml' if upgrade_steps.undo else '' }}"
    maintenance_tasks: "{{ playbook_dir }}/../tasks/upgrade_node.yml"

- name: Summarise the roll-out, and verify the fleet
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End with the versions, whatever the outcome
      block:
        - name: List each node's outcome
          ansible.builtin.import_role:
            name: gpufleet.cluster.maintenance
            tasks_from: finish

        - name: Lower the GPU quotas that the old layout still needed
          gpufleet.cluster.fleet_layout:
            pools: "{{ fleet_plan.pools }}"
          when: gpufleet_tenants is defined

        - name: Upgrade the AKS pools, one at a time
          ansible.builtin.include_tasks: tasks/upgrade_aks_pool.yml
          loop: "{{ upgrade_aks.pools | default([]) }}"
          loop_control:
            loop_var: upgrade_pool

        - name: Note each node's new runtime
          gpufleet.cluster.node_setup:
            pools: "{{ fleet_plan.pools }}"
          when: upgrade_drivers.changes | length > 0 or upgrade_aks_pools is defined

        # An operator's new driver has lost it.
        - name: Set the power limit
          ansible.builtin.import_role:
            name: gpufleet.cluster.power
            allow_duplicates: false

        - name: Verify the fleet
          ansible.builtin.import_role:
            name: gpufleet.cluster.verify
          vars:
            verify_excuse_held: true
          tags: [verify]
      always:
        - name: Read the versions again
          gpufleet.cluster.fleet_driver:
            pools: "{{ fleet_plan.pools }}"
            state: reported
            before: "{{ upgrade_drivers.versions }}"
          register: upgrade_versions

        - name: Publish the versions as a job artifact
          ansible.builtin.set_stats:
            data:
              gpufleet_versions: {before: "{{ upgrade_drivers.versions }}", after: "{{ upgrade_versions.versions }}"}
            aggregate: false

        - name: List the versions before and after
          gpufleet.cluster.show_result:
            lines: "{{ upgrade_versions.lines }}"
          when: upgrade_versions.lines | length > 0 and not ansible_check_mode

- name: Forget the nodes that left the cluster
  ansible.builtin.import_playbook: plays/forget_gone.yml
