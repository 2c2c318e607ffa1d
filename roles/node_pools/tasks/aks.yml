---
- name: Make and change the AKS pools
  gpufleet.cluster.fleet_aks:
    step: pools
    leave_failed: "{{ node_pools_leave_failed | default(false) }}"

- name: Find their nodes
  gpufleet.cluster.fleet_info:
  register: fleet_plan  # noqa: var-naming[no-role-prefix]
