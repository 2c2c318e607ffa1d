---
- name: Start the lab with three GPU nodes, two of them bare
  ansible.builtin.import_playbook: ../shared/create.yml
  vars:
    lab_shape: drivers
