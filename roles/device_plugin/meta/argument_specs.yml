---
argument_specs:
  main:
    short_description: Runs the NVIDIA device plugin on each pool that has none
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
