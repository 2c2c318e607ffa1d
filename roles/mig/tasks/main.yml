---
- name: Plan the layout and the sharing of every node
  ansible.builtin.import_tasks: plan.yml

- name: Change each idle node
  ansible.builtin.include_role:
    name: gpufleet.cluster.maintenance
  vars:
    maintenance_node: "{{ mig_node }}"
    maintenance_builtin: true
    maintenance_revision: "{{ fleet_plan.revision }}"
    maintenance_drain: gpu
    maintenance_tasks: "{{ ansible_parent_role_paths | first }}/tasks/change.yml"
    maintenance_settings: {upgrade_evict: false, upgrade_wait_for_jobs: 0}
    maintenance_may_reboot: false
  loop: "{{ mig_plan.pending | default([]) }}"
  loop_control:
    loop_var: mig_node

- name: List what waits for the upgrade playbook
  ansible.builtin.debug:
    msg: "{{ mig_waiting | map(attribute='line') }}"
  vars:
    mig_outcomes: "{{ mig_plan.pending | default([]) | map('extract', maintenance_outcomes | default({})) }}"
    mig_waiting: "{{ mig_outcomes | rejectattr('outcome', 'eq', 'done') }}"
  when: mig_waiting | length > 0
