---
- name: Install and configure the operator
  gpufleet.cluster.fleet_operator:
    pools: "{{ fleet_plan.pools }}"
    may_disrupt: "{{ gpu_operator_may_disrupt | default(false) }}"
  register: gpu_operator_plan

- name: List what Helm did, and the drivers that wait
  ansible.builtin.debug:
    msg: "{{ gpu_operator_plan.lines }}"
  when: gpu_operator_plan.lines | length > 0

- name: Find the operator's pods
  gpufleet.cluster.fleet_info:
  register: fleet_plan  # noqa: var-naming[no-role-prefix]
