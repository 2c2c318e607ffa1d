---
argument_specs:
  main:
    short_description: Installs the driver on nodes that have none, sets up idle ones, and lists what waits for an upgrade
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
