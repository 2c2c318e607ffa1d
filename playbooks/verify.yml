---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Verify the fleet
  hosts: localhost
  gather_facts: false
  roles:
    - gpufleet.cluster.verify
