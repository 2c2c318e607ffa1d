---
- name: "Put back the earlier driver and runtime of {{ maintenance_in_title }}"
  gpufleet.cluster.node_driver:
    state: rolled_back
    settings: "{{ driver_plan.changes[maintenance_node].settings }}"
    partition: "{{ driver_plan.changes[maintenance_node].partition }}"
    change_id: "{{ maintenance_reverting.since | string }}"
  delegate_to: "{{ maintenance_node }}"
  become: true
  register: node_driver_undone
  failed_when: node_driver_undone is failed or (node_driver_undone.reboot_required and not node_driver_may_reboot)

- name: Add the rollback to the failure message
  ansible.builtin.set_fact:
    maintenance_cause: "{{ maintenance_cause }}. It was rolled back, and {{ node_driver_undone.msg }}"  # noqa: var-naming[no-role-prefix]
  when: not node_driver_undone.reboot_required
