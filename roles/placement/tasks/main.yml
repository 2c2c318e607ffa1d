---
- name: Put the placement rules in force
  gpufleet.cluster.placement:
