---
- name: Maintain each node
  ansible.builtin.import_playbook: gpufleet.cluster.maintain
