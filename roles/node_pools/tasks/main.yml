---
- name: Make and change the AKS pools
  ansible.builtin.include_tasks: aks.yml
  when: fleet_plan.aks

- name: Label and taint each pool
  gpufleet.cluster.node_pool:
    name: "{{ item.name }}"
    selector: "{{ item.selector }}"
    labels: "{{ item.marks.labels }}"
    taints: "{{ item.marks.taints }}"
    take_over: "{{ item.take_over }}"
    other_selectors: "{{ fleet_plan.pools | rejectattr('marks', 'none') | map(attribute='selector') }}"
    only_nodes: "{{ fleet_plan.only_nodes or omit }}"
  loop: "{{ fleet_plan.pools | rejectattr('marks', 'none') }}"
  loop_control:
    label: "{{ item.name }}"
  register: node_pools_marked
