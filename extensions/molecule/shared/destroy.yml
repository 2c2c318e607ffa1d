---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the lab
      ansible.builtin.command: "{{ playbook_dir }}/../../../lab/ctl down"
      changed_when: true
      when: lookup('ansible.builtin.env', 'GPUFLEET_KEEP_LAB') | length == 0
