---
- name: Repair and test the node
  module_defaults:
    gpufleet.cluster.node_maintenance:
      name: "{{ inventory_hostname }}"
      builtin: true
      purpose: repair
      drain: "{{ 'all' if inventory_hostname in hostvars.localhost.repair_plan.drain_all else 'gpu' }}"
  vars:
    repair_evicted: "{{ repair_drained.evicted | default([]) }}"
  block:
    - name: Wait for a slot
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: claim
      vars:
        maintenance_order: "{{ hostvars.localhost.maintenance_plan.order }}"

    - name: Cordon and drain the node
      gpufleet.cluster.node_maintenance:
        state: drained
      register: repair_drained
      when: maintenance_claimed.outcome == 'go'

    - name: Run the repair step
      gpufleet.cluster.node_repair:
        name: "{{ inventory_hostname }}"
        planned: "{{ hostvars.localhost.repair_plan.entries[inventory_hostname].action }}"
      register: repair_step
      when: repair_drained.outcome | default('') == 'go'

    - name: Test the node
      gpufleet.cluster.node_acceptance:
        name: "{{ inventory_hostname }}"
        purpose: repair
      register: repair_test
      when: repair_step.test | default(false)

    - name: Note the test
      ansible.builtin.set_fact:
        repair_test_end: {outcome: "{{ repair_test.outcome }}", msg: "{{ repair_test.msg }}"}
      when: repair_test is not skipped

    - name: Note the outcome
      ansible.builtin.set_fact:
        repair_turn: "{{ {'evicted': repair_evicted} | combine(repair_last) }}"
      vars:
        repair_last: "{{ [maintenance_claimed, repair_drained, repair_step] | reject('skipped') | last }}"

  # A node that fails its test does not come here. This is for a step that cannot be taken.
  rescue:
    - name: Stop the run
      gpufleet.cluster.node_maintenance:
        state: failed
        failure: "{{ maintenance_failure }}"
      register: repair_stopped

    - name: Note the failure
      ansible.builtin.set_fact:
        repair_turn:
          outcome: failed
          msg: "{{ maintenance_failure }}{{ '' if repair_stopped.gone | default(false) else '. ' ~ repair_stopped.msg }}"
          evicted: "{{ repair_evicted }}"
