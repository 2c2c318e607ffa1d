---
- name: Roll out what disrupts
  ansible.builtin.import_playbook: gpufleet.cluster.upgrade
