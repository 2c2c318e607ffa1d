---
- name: Start the lab with a stand-in for the GPU Operator
  ansible.builtin.import_playbook: ../shared/create.yml
  vars:
    lab_shape: operator
