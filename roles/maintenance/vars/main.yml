---
maintenance_needs_reboot: "{{ maintenance_change.reboot_required | default(false) }}"
maintenance_error: "{{ ansible_failed_result.msg | default('a task failed') }}"
maintenance_failure: "{{ maintenance_error | string | trim | regex_replace('[.]$', '') }}"
maintenance_previous: "{{ dict(maintenance_order[1:] | zip(maintenance_order)).get(maintenance_node) }}"
