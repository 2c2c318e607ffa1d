---
maintenance_needs_reboot: "{{ maintenance_change.reboot_required | default(false) }}"
maintenance_error: "{{ ansible_failed_result.msg | default('a task failed') }}"
maintenance_failure: "{{ maintenance_error | string | trim | regex_replace('[.]$', '') }}"
maintenance_previous: "{{ dict(maintenance_order[1:] | zip(maintenance_order)).get(maintenance_node) }}"
# Ansible prints one title for all the hosts of a task, so only a play with one host can name its node there.
maintenance_in_title: "{{ maintenance_node if ansible_play_hosts_all | length == 1 else 'the node' }}"
