---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab
      ansible.builtin.command: "{{ playbook_dir }}/../../../lab/ctl up"
      changed_when: true
