---
- name: Order the nodes
  gpufleet.cluster.maintenance_info:
    nodes: "{{ maintenance_nodes | default(omit) }}"
    reason: "{{ maintenance_reason }}"
    builtin: "{{ maintenance_builtin }}"
    purpose: "{{ maintenance_purpose | default(omit) }}"
    drain: "{{ maintenance_drain }}"
    drain_all: "{{ maintenance_drain_all | default([]) }}"
  register: maintenance_plan

- name: Show the order, and the affected pods and disruption budgets
  ansible.builtin.debug:
    msg: "{{ maintenance_plan.lines or ['No node needs maintenance.'] }}"

# A host that the inventory has keeps its own connection.
- name: Add the nodes as hosts
  ansible.builtin.add_host:
    name: "{{ item }}"
    ansible_connection: gpufleet.cluster.node
    ansible_pipelining: true
    ansible_python_interpreter: auto_silent
  loop: "{{ maintenance_plan.order | difference(groups.all) }}"
  changed_when: false
