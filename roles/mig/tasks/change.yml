---
- name: "Change the layout and the sharing of {{ maintenance_in_title }}"
  gpufleet.cluster.partition:
    pools: "{{ fleet_plan.pools }}"
    node: "{{ maintenance_node }}"
  register: maintenance_change  # noqa: var-naming[no-role-prefix]
