---
- name: Apply the placement rules
  gpufleet.cluster.placement:
