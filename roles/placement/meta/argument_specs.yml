---
argument_specs:
  main:
    short_description: Keeps GPU nodes for GPU work, and GPU work on GPU nodes
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
    options:
      gpufleet_admission: {type: raw, description: "The mode (warn, deny or disabled), and more namespaces to exempt."}
      gpufleet_admission_confirm: {type: raw, description: Whether to switch to deny although running workloads break a rule.}
