---
- name: Read each node once, for the roles that follow
  gpufleet.cluster.node_readings:
    pools: "{{ fleet_plan.pools }}"
  when: fleet_plan.agent
