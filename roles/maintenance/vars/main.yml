---
maintenance_failure: "{{ ansible_failed_result.msg | default('a task failed') | string | trim | regex_replace('[.]$', '') }}"
maintenance_previous: "{{ dict(maintenance_order[1:] | zip(maintenance_order)).get(maintenance_node) }}"
