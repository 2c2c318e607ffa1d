---
- name: Check the GPUs and their metrics
  gpufleet.cluster.verify:
    excuse_held: "{{ verify_excuse_held | default(false) }}"
  register: verify_result

- name: Show the verdict
  gpufleet.cluster.show_result:
    lines: "{{ verify_lines if verify_result.table else [verify_result.verdict] }}"
  vars:
    verify_lines: ["{{ verify_result.table }}", "Report: {{ verify_result.summary.page }}"]
  register: verify_shown

- name: Publish the summary as a job artifact
  ansible.builtin.set_stats:
    data:
      gpufleet_verify: "{{ verify_result.summary }}"
    aggregate: false

- name: Fail on the verdict
  ansible.builtin.fail:
    msg: "{{ verify_result.verdict if verify_shown.has_rescue else 'The fleet did not pass. The findings are at the end of this output.' }}"
  when: not verify_result.acceptable
