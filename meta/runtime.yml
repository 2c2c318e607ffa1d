---
requires_ansible: ">=2.19.0"
action_groups:
  azure:
    - aks_container_storage
    - aks_node_pool
    - aks_upgrade_channel
  cluster:
    - aks_container_storage
    - device_plugin_pods
    - fleet_aks
    - fleet_cache
    - fleet_driver
    - fleet_info
    - fleet_layout
    - fleet_marks
    - fleet_monitoring
    - fleet_operator
    - generated_secret
    - maintenance_info
    - manifests
    - node_maintenance
    - node_pool
    - node_readings
    - node_setup
    - partition
    - placement
    - preflight
    - teardown
    - tenants
    - usage_info
    - verify
