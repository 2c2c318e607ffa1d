---
- name: "Set the NoExecute taints of {{ maintenance_in_title }}"
  gpufleet.cluster.node_pool:
    name: "{{ upgrade_steps.taints.name }}"
    selector: "{{ upgrade_steps.taints.selector }}"
    labels: "{{ upgrade_steps.taints.labels }}"
    taints: "{{ upgrade_steps.taints.taints }}"
    take_over: "{{ upgrade_steps.taints.take_over }}"
    only_nodes: ["{{ maintenance_node }}"]
    evict: true
  when: upgrade_steps.taints is not none

# In check mode the plan has said it all.
- name: Change the driver and the OS
  when: upgrade_steps.driver and not ansible_check_mode
  vars:
    node_driver_may_reboot: true
  block:
    - name: Change the packages
      ansible.builtin.include_role:
        name: gpufleet.cluster.node_driver
        tasks_from: change

    - name: Reboot to apply the packages
      ansible.builtin.include_role:
        name: gpufleet.cluster.maintenance
        tasks_from: reboot
      when: node_driver_changed.reboot_required

    - name: Finish the change after the reboot
      ansible.builtin.include_role:
        name: gpufleet.cluster.node_driver
        tasks_from: change
      when: node_driver_changed.reboot_required

- name: Let the GPU Operator change the driver
  when: upgrade_steps.operator
  block:
    - name: "Follow its upgrade controller on {{ maintenance_in_title }}"
      gpufleet.cluster.fleet_operator:
        pools: []
        node: "{{ maintenance_node }}"
      register: upgrade_followed

    - name: Show the upgrade controller's states
      ansible.builtin.debug:
        msg: "{{ upgrade_followed.msg }}"

- name: "Change the layout and the sharing of {{ maintenance_in_title }}"
  gpufleet.cluster.partition:
    pools: "{{ hostvars.localhost.fleet_plan.pools }}"
    node: "{{ maintenance_node }}"
    may_reboot: true
  register: maintenance_change
  when: upgrade_steps.layout
