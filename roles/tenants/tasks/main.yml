---
- name: Give each tenant its namespace, quota and policies
  gpufleet.cluster.tenants:
