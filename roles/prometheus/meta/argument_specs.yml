---
argument_specs:
  main:
    short_description: Runs Prometheus, unless the cluster has its own
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
