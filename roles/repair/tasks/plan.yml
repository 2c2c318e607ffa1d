---
- name: Collect the evidence, and choose each node's repair step
  gpufleet.cluster.fleet_repair:
    step: plan
  register: repair_plan

- name: Show each node's fault and its step
  ansible.builtin.debug:
    msg: "{{ repair_plan.lines }}"

- name: Order the nodes
  ansible.builtin.import_role:
    name: gpufleet.cluster.maintenance
    tasks_from: plan
  vars:
    maintenance_nodes: "{{ repair_plan.nodes }}"
    maintenance_builtin: true
    maintenance_purpose: repair
    maintenance_drain: gpu
    maintenance_drain_all: "{{ repair_plan.drain_all }}"
