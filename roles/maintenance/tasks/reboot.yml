---
- name: "Evict the remaining pods of {{ maintenance_in_title }}"
  gpufleet.cluster.node_maintenance:
    state: drained
    drain: all

- name: "Reboot {{ maintenance_in_title }}"
  gpufleet.cluster.node_maintenance:
    state: rebooted
