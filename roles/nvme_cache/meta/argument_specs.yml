---
argument_specs:
  main:
    short_description: Makes the local disks of each node a cache, and gives namespaces a claim on it
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
