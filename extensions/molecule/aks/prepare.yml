---
- name: Run tests/test_prepare.py
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the steps in order
      ansible.builtin.command:
        cmd: pytest --exitfirst {{ playbook_dir }}/tests/test_prepare.py
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
