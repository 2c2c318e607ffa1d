---
- name: Install the driver where there is none, and plan the rest
  gpufleet.cluster.fleet_driver:
    pools: "{{ fleet_plan.pools }}"
    state: converged
  register: driver_plan

- name: Add the nodes that need a change as hosts
  ansible.builtin.add_host:
    name: "{{ item }}"
    ansible_connection: gpufleet.cluster.node
    ansible_pipelining: true
    ansible_python_interpreter: auto_silent
  loop: "{{ driver_plan.changes | difference(groups.all) }}"
  changed_when: false

- name: Set up each idle node
  ansible.builtin.include_role:
    name: gpufleet.cluster.maintenance
  vars:
    maintenance_node: "{{ driver_node }}"
    maintenance_builtin: true
    maintenance_revision: "{{ fleet_plan.revision }}"
    maintenance_drain: gpu
    maintenance_probe: true
    maintenance_tasks: "{{ ansible_parent_role_paths | first }}/tasks/change.yml"
    maintenance_undo_tasks: "{{ ansible_parent_role_paths | first }}/tasks/undo.yml"
    maintenance_settings: {upgrade_evict: false, upgrade_wait_for_jobs: 0}
  loop: "{{ driver_plan.changes | list }}"
  loop_control:
    loop_var: driver_node

- name: List what is installed, and what waits for the upgrade playbook
  ansible.builtin.debug:
    msg: "{{ driver_plan.lines + driver_skipped | map(attribute='line') }}"
  vars:
    driver_outcomes: "{{ driver_plan.changes | map('extract', maintenance_outcomes | default({})) }}"
    driver_skipped: "{{ driver_outcomes | rejectattr('outcome', 'eq', 'done') }}"
  when: (driver_plan.lines + driver_skipped) | length > 0
