---
- name: "Record the version that failed on {{ maintenance_in_title }}"
  gpufleet.cluster.fleet_driver:
    pools: []
    state: failed
    node: "{{ maintenance_node }}"
    failure: "{{ maintenance_cause }}"

- name: Roll back
  when: driver_plan.rollback
  vars:
    node_driver_may_reboot: true
  block:
    - name: Put the earlier driver back
      ansible.builtin.include_role:
        name: gpufleet.cluster.node_driver
        tasks_from: undo

    - name: Reboot into the earlier driver
      ansible.builtin.include_role:
        name: gpufleet.cluster.maintenance
        tasks_from: reboot
      when: node_driver_undone.reboot_required

    - name: Finish the rollback after the reboot
      ansible.builtin.include_role:
        name: gpufleet.cluster.node_driver
        tasks_from: undo
      when: node_driver_undone.reboot_required
