---
- name: Remove what the collection made
  ansible.builtin.import_playbook: gpufleet.cluster.teardown
