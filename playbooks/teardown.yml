---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Remove what the collection made
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the fleet, or the named pools
      gpufleet.cluster.teardown:
