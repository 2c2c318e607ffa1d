---
- name: Write the report of the tests
  gpufleet.cluster.fleet_acceptance:
    step: report
    turns: "{{ repair_tests }}"
  when: repair_tests | length > 0

- name: Summarise the repairs
  gpufleet.cluster.fleet_repair:
    step: report
    entries: "{{ repair_plan.entries }}"
    turns: "{{ repair_turns }}"
    arrivals: "{{ repair_arrivals.arrivals }}"
    tests: "{{ repair_tests }}"
  register: repair_result

- name: Show each node's outcome
  gpufleet.cluster.show_result:
    lines: "{{ repair_result.summary.values() | map(attribute='line') }}"

- name: Publish the summary as a job artifact
  ansible.builtin.set_stats:
    data:
      gpufleet_repair: "{{ repair_result.summary }}"
    aggregate: false

- name: Fail for the nodes that are not repaired
  ansible.builtin.fail:
    msg: "Not repaired: {{ repair_result.left | join(', ') }}. The reasons are at the end of this output."
  when: repair_result.left | length > 0 and not ansible_check_mode
