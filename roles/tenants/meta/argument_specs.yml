---
argument_specs:
  main:
    short_description: Gives each tenant a namespace, a quota and network policies
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
    options:
      gpufleet_tenants: {type: raw, description: "A list of tenants, each with a name."}
