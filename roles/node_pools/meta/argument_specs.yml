---
argument_specs:
  main:
    short_description: Labels and taints the nodes of each pool
    description: Its input is the description of the fleet. See the role gpufleet.cluster.fleet.
