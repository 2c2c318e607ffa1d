---
argument_specs:
  main:
    short_description: Gives idle nodes their MIG layout and time slicing, and lists the busy ones
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
