---
argument_specs:
  main:
    short_description: Internal. Reads each node once for the roles that follow, which saves time in a large fleet
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
