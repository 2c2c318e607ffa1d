---
# The steps start jobs between playbooks, which is work for Python.
- name: Run tests/test_platforms.py
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the steps in order
      ansible.builtin.command:
        cmd: pytest --exitfirst {{ playbook_dir }}/tests/test_platforms.py
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
