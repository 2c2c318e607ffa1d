---
- name: Show what would happen to each node
  ansible.builtin.debug:
    msg: "{{ acceptance_turns | zip(acceptance_messages) | map('join', ': ') }}"
  vars:
    acceptance_messages: "{{ acceptance_turns.values() | map(attribute='msg') }}"
  when: ansible_check_mode

- name: Report
  when: not ansible_check_mode
  block:
    - name: Write the report
      gpufleet.cluster.fleet_acceptance:
        step: report
        turns: "{{ acceptance_turns }}"
      register: acceptance_result

    - name: Show the verdict
      gpufleet.cluster.show_result:
        lines: ["{{ acceptance_result.table }}", "Report: {{ acceptance_result.summary.page }}"]
      register: acceptance_shown

    - name: Publish the summary as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_accept: "{{ acceptance_result.summary }}"
        aggregate: false

    - name: Fail on the verdict
      ansible.builtin.fail:
        msg: "{{ acceptance_result.verdict if acceptance_shown.has_rescue else 'Not every node passed. The findings are at the end of this output.' }}"
      when: not acceptance_result.acceptable
