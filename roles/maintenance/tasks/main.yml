---
- name: Check the tasks before the cordon
  ansible.builtin.import_tasks: prepare.yml

- name: "Maintain {{ maintenance_in_title }}"
  module_defaults:
    gpufleet.cluster.node_maintenance:
      name: "{{ maintenance_node }}"
      reason: "{{ maintenance_reason }}"
      builtin: "{{ maintenance_builtin }}"
      revision: "{{ maintenance_revision }}"
      drain: "{{ maintenance_drain }}"
      pause_clients: "{{ maintenance_pause_clients }}"
      probe: "{{ maintenance_probe }}"
      settings: "{{ maintenance_settings }}"
  block:
    - name: Wait for a slot
      ansible.builtin.import_tasks: claim.yml

    - name: "Cordon and drain {{ maintenance_in_title }}"
      gpufleet.cluster.node_maintenance:
        state: drained
      register: maintenance_drained
      when: maintenance_claimed.outcome == 'go'

    - name: Change the node
      ansible.builtin.include_tasks: change.yml
      when: maintenance_drained.outcome | default('') == 'go'

    - name: Note the outcome
      ansible.builtin.include_tasks: note.yml
      vars:
        maintenance_last: "{{ maintenance_claimed if maintenance_drained is skipped else maintenance_drained }}"
      when: maintenance_drained.outcome | default('') != 'go'

  rescue:
    # A failure of the way back would replace it.
    - name: Record the cause of the failure
      ansible.builtin.set_fact:
        maintenance_cause: "{{ maintenance_failure }}"

    - name: Undo the change
      ansible.builtin.include_tasks: undo.yml
      when: maintenance_undo_tasks | length > 0 and not ansible_failed_result.keep_change | default(false)

    - name: "Stop the roll-out at {{ maintenance_in_title }}"
      gpufleet.cluster.node_maintenance:
        state: failed
        failure: "{{ maintenance_cause }}"
      register: maintenance_stopped

    - name: Note the failure
      ansible.builtin.include_tasks: note.yml
      vars:
        maintenance_told: {msg: "{{ maintenance_cause }}. {{ maintenance_stopped.msg }}"}
        maintenance_with_cause: "{{ maintenance_told if maintenance_stopped.outcome == 'failed' else {} }}"
        maintenance_last: "{{ maintenance_stopped | combine(maintenance_with_cause) }}"

    - name: Fail
      ansible.builtin.fail:
        msg: "{{ maintenance_outcomes[maintenance_node].line }}"
      when: maintenance_fail_host | bool and maintenance_stopped.outcome == 'failed'
