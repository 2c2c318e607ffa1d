---
requires_ansible: ">=2.19.0"
action_groups:
  cluster:
    - device_plugin_pods
    - fleet_cache
    - fleet_driver
    - fleet_info
    - generated_secret
    - maintenance_info
    - manifests
    - node_maintenance
    - node_pool
    - node_setup
    - partition
    - teardown
    - verify
