---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab
      ansible.builtin.command: "{{ playbook_dir }}/../../../lab/ctl up --shape {{ playbook_dir }}/../../../lab/shapes/{{ lab_shape | default('default') }}.yml"
      changed_when: true
