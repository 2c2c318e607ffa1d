---
- name: Sum up the roll-out
  vars:
    maintenance_noted: "{{ maintenance_plan.order | map('extract', hostvars) | map(attribute='maintenance_outcomes', default={}) | combine }}"
    maintenance_lost: "{{ maintenance_plan.order | difference(maintenance_noted) }}"
    maintenance_failed: "{{ maintenance_noted | dict2items | selectattr('value.outcome', 'in', ['failed', 'stopped']) | map(attribute='key') }}"
  when: maintenance_plan.order | length > 0
  block:
    - name: Mark the nodes that became unreachable
      gpufleet.cluster.node_maintenance:
        state: finished
        lost: "{{ maintenance_lost }}"

    - name: Show each node's outcome
      ansible.builtin.debug:
        msg: "{{ maintenance_noted.values() | map(attribute='line') + maintenance_lost | map('regex_replace', '$', ' failed: it is unreachable') }}"

    - name: Pass the outcomes on
      ansible.builtin.set_stats:
        data:
          gpufleet_upgrade: "{{ maintenance_noted }}"
        aggregate: false

    - name: Fail on a roll-out that stopped
      ansible.builtin.fail:
        msg: The roll-out stopped at a failure, as listed above. Run it again to resume.
      when: (maintenance_failed + maintenance_lost) | length > 0
