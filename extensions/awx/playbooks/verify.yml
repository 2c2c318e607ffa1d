---
- name: Verify the fleet
  ansible.builtin.import_playbook: gpufleet.cluster.verify
