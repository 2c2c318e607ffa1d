---
argument_specs:
  main:
    short_description: Runs dcgm-exporter on each pool that has none
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
