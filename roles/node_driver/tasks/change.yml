---
- name: "Change the driver's set-up on {{ maintenance_in_title }}"
  gpufleet.cluster.node_driver:
    settings: "{{ driver_plan.changes[maintenance_node].settings }}"
    upgrade_os: "{{ driver_plan.changes[maintenance_node].upgrade_os }}"
    partition: "{{ driver_plan.changes[maintenance_node].partition }}"
    rollback: "{{ driver_plan.rollback }}"
    change_id: "{{ maintenance_drained.since | string }}"
  delegate_to: "{{ maintenance_node }}"
  become: true
  register: node_driver_changed
  failed_when: node_driver_changed is failed or (node_driver_changed.reboot_required and not node_driver_may_reboot)
