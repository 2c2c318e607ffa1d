---
- name: Summarise the roll-out
  vars:
    maintenance_noted: >-
      {{ maintenance_plan.order | map('extract', hostvars)
      | map(attribute='maintenance_outcomes', default={}) | combine }}
    maintenance_all: "{{ maintenance_noted | combine(maintenance_finished.outcomes) }}"
  when: maintenance_plan.order | length > 0
  block:
    - name: Close the maintenance of hosts that dropped out of the play
      gpufleet.cluster.node_maintenance:
        state: finished
        lost: "{{ maintenance_plan.order | difference(maintenance_noted) }}"
      register: maintenance_finished

    - name: Show each node's outcome
      gpufleet.cluster.show_result:
        lines: "{{ maintenance_all.values() | map(attribute='line') }}"

    - name: Publish the outcomes as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_upgrade: "{{ maintenance_all }}"
        aggregate: false

    - name: Fail on a roll-out that stopped
      ansible.builtin.fail:
        msg: The roll-out stopped at a failure. Each node's outcome is at the end of this output. Run it again to resume.
      when: maintenance_all.values() | selectattr('outcome', 'in', ['failed', 'stopped']) | length > 0
