---
- name: Converge the fleet, and verify it
  ansible.builtin.import_playbook: gpufleet.cluster.site
