---
argument_specs:
  main:
    short_description: Runs the node agent on each pool
    description: Its input is the description of the fleet. See the role gpufleet.cluster.fleet.
