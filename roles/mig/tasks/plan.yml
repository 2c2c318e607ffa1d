---
- name: Plan the layout and the sharing of every node
  gpufleet.cluster.partition:
    pools: "{{ fleet_plan.pools }}"
  register: mig_plan
  when: fleet_plan.agent
