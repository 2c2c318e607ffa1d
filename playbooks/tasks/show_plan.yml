---
- name: Write the plan, which is printed after the recap  # noqa: run-once[task]
  gpufleet.cluster.plan_report:
    state: finished
  when: ansible_check_mode
  run_once: true
  tags: [always]
