---
- name: Start the lab with an NVIDIA node and an AMD node
  ansible.builtin.import_playbook: ../shared/create.yml
  vars:
    lab_shape: amd
