---
argument_specs:
  main:
    short_description: Runs Grafana with its data source and dashboard
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
