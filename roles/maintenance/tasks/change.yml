---
- name: Make the change
  when: not maintenance_drained.change_done
  block:
    - name: "Pause the GPU clients of {{ maintenance_in_title }}"
      gpufleet.cluster.node_maintenance:
        state: paused
      register: maintenance_change

    - name: Run the tasks
      ansible.builtin.include_tasks: "{{ maintenance_tasks }}"
      when: maintenance_tasks is defined and maintenance_change.outcome == 'go'

    - name: Reboot
      ansible.builtin.include_tasks: reboot.yml
      when: maintenance_reboot | bool or (maintenance_may_reboot | bool and maintenance_needs_reboot)

- name: "Resume and check {{ maintenance_in_title }}"
  gpufleet.cluster.node_maintenance:
    state: verified

- name: "Release {{ maintenance_in_title }}"
  gpufleet.cluster.node_maintenance:
    state: released
  register: maintenance_released

- name: Note the outcome
  ansible.builtin.include_tasks: note.yml
  vars:
    maintenance_undone: "{{ not maintenance_may_reboot | bool and maintenance_needs_reboot }}"
    maintenance_as_skipped: {outcome: skipped, msg: "{{ maintenance_change.msg }}"}
    maintenance_last: "{{ maintenance_as_skipped if maintenance_undone else maintenance_released }}"
    maintenance_evicted: "{{ maintenance_drained.evicted | union(maintenance_released.evicted | default([])) | sort }}"
