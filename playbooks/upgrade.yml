---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Find the nodes that need a disruptive change
  hosts: localhost
  gather_facts: false
  roles:
    - gpufleet.cluster.node_pools
    - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
  tasks:
    - name: Plan the layout and the sharing
      ansible.builtin.import_role:
        name: gpufleet.cluster.mig
        tasks_from: plan

    # It must be able to name sharers before a node has any.
    - name: Update the exporter
      ansible.builtin.import_role:
        name: gpufleet.cluster.exporter
        allow_duplicates: false

    - name: Note the nodes that wait for a NoExecute taint
      ansible.builtin.set_fact:
        upgrade_tainted: "{{ node_pools_marked.results | map(attribute='deferred_taints') | combine | list }}"

    - name: Order the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: plan
      vars:
        maintenance_nodes: "{{ mig_plan.pending | default([]) + upgrade_tainted }}"
        maintenance_reason: upgrade
        maintenance_drain: "{{ 'all' if upgrade_tainted else 'gpu' }}"

- name: Maintain each node
  ansible.builtin.import_playbook: plays/roll_out.yml
  vars:
    maintenance_reason: upgrade
    maintenance_revision: "{{ hostvars.localhost.fleet_plan.revision }}"
    maintenance_drain: "{{ 'all' if inventory_hostname in hostvars.localhost.upgrade_tainted else 'gpu' }}"
    maintenance_tasks: "{{ playbook_dir }}/../tasks/upgrade_node.yml"

- name: Verify the fleet
  hosts: localhost
  gather_facts: false
  roles:
    - {role: gpufleet.cluster.verify, tags: [verify]}
