---
# With --limit NODE, Ansible skips a play on localhost and reports success.
- name: Refuse --limit
  hosts: "{{ 'all:localhost' if ansible_limit is defined else 'localhost' }}"
  gather_facts: false
  tags: [always]
  tasks:
    - name: Refuse --limit, after starting the plan where there is one
      ansible.builtin.import_tasks: "../tasks/{{ 'start_plan' if ansible_check_mode and plan_playbook is defined else 'refuse_limit' }}.yml"
