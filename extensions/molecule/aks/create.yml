---
- name: Start the lab as an AKS cluster with no GPU pool
  ansible.builtin.import_playbook: ../shared/create.yml
  vars:
    lab_shape: aks
