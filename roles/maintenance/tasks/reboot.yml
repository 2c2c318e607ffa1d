---
- name: "Evict the remaining pods of {{ maintenance_node }}"
  gpufleet.cluster.node_maintenance:
    state: drained
    drain: all

- name: "Reboot {{ maintenance_node }}"
  gpufleet.cluster.node_maintenance:
    state: rebooted
