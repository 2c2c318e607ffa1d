---
- name: "Note the outcome of {{ maintenance_node }}"
  ansible.builtin.set_fact:
    maintenance_outcomes: "{{ maintenance_outcomes | default({}) | combine({maintenance_node: maintenance_entry}) }}"
  vars:
    maintenance_entry:
      outcome: "{{ maintenance_last.outcome }}"
      line: "{{ maintenance_node }} {{ maintenance_last.outcome }}: {{ maintenance_last.msg }}"
