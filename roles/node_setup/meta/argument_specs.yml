---
argument_specs:
  main:
    short_description: Finds the kubelet root and the NVIDIA runtime of each node
    description: Its input is the description of the fleet. See the role gpufleet.cluster.fleet.
