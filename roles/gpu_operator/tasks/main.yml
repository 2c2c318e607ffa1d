---
- name: Install and configure the operator
  ansible.builtin.include_tasks: converge.yml
  when: fleet_plan.operator
