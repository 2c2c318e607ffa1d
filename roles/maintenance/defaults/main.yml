---
maintenance_node: "{{ inventory_hostname }}"
maintenance_reason: maintenance
maintenance_builtin: false
maintenance_revision: ""
maintenance_drain: all
maintenance_pause_clients: true
maintenance_reboot: false
maintenance_may_reboot: true
maintenance_probe: false
maintenance_undo_tasks: ""
maintenance_fail_host: true
maintenance_settings: {}
maintenance_order: []
