---
- name: Label and taint each pool
  gpufleet.cluster.node_pool:
    name: "{{ item.name }}"
    selector: "{{ item.selector }}"
    labels: "{{ item.labels }}"
    taints: "{{ item.taints }}"
    take_over: "{{ item.take_over }}"
    only_nodes: "{{ fleet_plan.only_nodes }}"
  loop: "{{ fleet_plan.pools }}"
  loop_control:
    label: "{{ item.name }}"
  register: node_pools_marked
