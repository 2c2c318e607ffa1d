---
- name: Roll back
  block:
    - name: "Stop the roll-out, and pause the GPU clients of {{ maintenance_in_title }}"
      gpufleet.cluster.node_maintenance:
        state: reverting
        failure: "{{ maintenance_cause }}"
      register: maintenance_reverting

    - name: Run the tasks that undo the change
      ansible.builtin.include_tasks: "{{ maintenance_undo_tasks }}"
      when: maintenance_reverting.outcome == 'go'

  rescue:
    - name: Record that the undo failed too
      ansible.builtin.set_fact:
        maintenance_cause: "{{ maintenance_cause }}. The rollback failed too: {{ maintenance_failure }}"
