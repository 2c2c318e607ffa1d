---
- name: Plan the layout and the sharing of every node
  gpufleet.cluster.partition:
    pools: "{{ fleet_plan.pools }}"
  register: mig_plan
  when: fleet_plan.agent

- name: List the pods and quotas that the new layout breaks, and update the quotas first
  gpufleet.cluster.fleet_layout:
    pools: "{{ fleet_plan.pools }}"
    changing: "{{ mig_plan.pending }}"
  when: mig_plan.pending | default([]) | length > 0
