---
- name: "Note the outcome of {{ maintenance_in_title }}"
  ansible.builtin.set_fact:
    maintenance_outcomes: "{{ maintenance_outcomes | default({}) | combine({maintenance_node: maintenance_entry}) }}"
  vars:
    maintenance_pods: "{{ maintenance_evicted | default(maintenance_last.evicted) | default([]) }}"
    maintenance_verb: "{{ 'would evict' if ansible_check_mode else 'evicted' }}"
    maintenance_eviction: " ({{ maintenance_verb }} {{ maintenance_pods | join(', ') }})"
    maintenance_suffix: "{{ maintenance_eviction if maintenance_pods else '' }}"
    maintenance_entry:
      outcome: "{{ maintenance_last.outcome }}"
      line: "{{ maintenance_node }} {{ maintenance_last.outcome }}: {{ maintenance_last.msg }}{{ maintenance_suffix }}"
      evicted: "{{ maintenance_pods }}"
