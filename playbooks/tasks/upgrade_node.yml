---
- name: "Set the NoExecute taints of {{ maintenance_node }}"
  gpufleet.cluster.node_pool:
    name: "{{ pool.name }}"
    selector: "{{ pool.selector }}"
    labels: "{{ pool.labels }}"
    taints: "{{ pool.taints }}"
    take_over: "{{ pool.take_over }}"
    only_nodes: ["{{ maintenance_node }}"]
    evict: true
  vars:
    pool: "{{ hostvars.localhost.fleet_plan.pools | selectattr('nodes', 'contains', maintenance_node) | first }}"
  when: maintenance_node in hostvars.localhost.upgrade_tainted

# In check mode the plan has said it all.
- name: Change the driver and the OS
  when: maintenance_node in driver_plan.changes and not ansible_check_mode
  block:
    - name: Change the packages
      ansible.builtin.import_tasks: ../../roles/driver/tasks/change.yml
      vars:
        driver_may_reboot: true

    - name: Finish that after a reboot
      when: driver_change.reboot_required
      ansible.builtin.include_tasks: "{{ item }}"
      loop: [../../roles/maintenance/tasks/reboot.yml, ../../roles/driver/tasks/change.yml]

- name: Let the GPU Operator change the driver
  when: maintenance_node in hostvars.localhost.upgrade_operated
  block:
    - name: "Follow its upgrade controller on {{ maintenance_node }}"
      gpufleet.cluster.fleet_operator:
        pools: []
        node: "{{ maintenance_node }}"
      register: upgrade_followed

    - name: Show its states
      ansible.builtin.debug:
        msg: "{{ upgrade_followed.msg }}"

- name: "Change the layout and the sharing of {{ maintenance_node }}"
  gpufleet.cluster.partition:
    pools: "{{ hostvars.localhost.fleet_plan.pools }}"
    node: "{{ maintenance_node }}"
    may_reboot: true
  register: maintenance_change
  when: maintenance_node in hostvars.localhost.mig_plan.pending | default([])
