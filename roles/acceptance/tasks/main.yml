---
- name: Drain and test the node
  module_defaults:
    gpufleet.cluster.node_maintenance:
      name: "{{ inventory_hostname }}"
      builtin: true
      purpose: acceptance
      drain: gpu
  block:
    - name: Wait for a slot
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: claim
      vars:
        maintenance_order: "{{ acceptance_order }}"

    - name: Cordon and drain the node
      gpufleet.cluster.node_maintenance:
        state: drained
      register: acceptance_drained
      when: maintenance_claimed.outcome == 'go'

    - name: Test the node
      gpufleet.cluster.node_acceptance:
        name: "{{ inventory_hostname }}"
      register: acceptance_tested
      when: acceptance_drained.outcome | default('') == 'go'

    - name: Note the outcome
      ansible.builtin.set_fact:
        acceptance_turn:
          outcome: "{{ acceptance_last.outcome }}"
          msg: "{{ acceptance_last.msg }}{{ acceptance_eviction if acceptance_drained.evicted | default([]) else '' }}"
      vars:
        acceptance_last: "{{ [maintenance_claimed, acceptance_drained, acceptance_tested] | reject('skipped') | last }}"
        acceptance_verb: "{{ 'would evict' if ansible_check_mode else 'evicted' }}"
        acceptance_eviction: " ({{ acceptance_verb }} {{ acceptance_drained.evicted | join(', ') }})"

  # A node that fails its tests does not come here. This is for a run that cannot do its work.
  rescue:
    - name: Stop the run
      gpufleet.cluster.node_maintenance:
        state: failed
        failure: "{{ maintenance_failure }}"
      register: acceptance_stopped

    - name: Note the failure
      ansible.builtin.set_fact:
        acceptance_turn: {outcome: failed, msg: "{{ maintenance_failure }}. {{ acceptance_stopped.msg }}"}
