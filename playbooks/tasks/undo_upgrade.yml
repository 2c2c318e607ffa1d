---
- name: "Record the version that failed on {{ maintenance_node }}"
  gpufleet.cluster.fleet_driver:
    pools: []
    state: failed
    node: "{{ maintenance_node }}"
    failure: "{{ maintenance_cause }}"

- name: Go back
  when: driver_plan.rollback
  block:
    - name: Put the earlier driver back
      ansible.builtin.import_tasks: ../../roles/driver/tasks/undo.yml
      vars:
        driver_may_reboot: true

    - name: Finish that after a reboot
      when: driver_undone.reboot_required
      ansible.builtin.include_tasks: "{{ item }}"
      loop: [../../roles/maintenance/tasks/reboot.yml, ../../roles/driver/tasks/undo.yml]
