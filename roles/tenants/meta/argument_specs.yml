---
argument_specs:
  main:
    short_description: Gives each tenant a namespace, a quota and network policies
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
    options:
      gpufleet_tenants: {type: raw, description: "A list of tenants, each with a name."}
      gpufleet_quota_confirm: {type: raw, description: Whether to lower a quota although more than that is in use.}
