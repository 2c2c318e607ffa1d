---
- name: Report GPU-hours
  ansible.builtin.import_playbook: gpufleet.cluster.usage
