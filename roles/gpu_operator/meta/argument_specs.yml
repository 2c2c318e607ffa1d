---
argument_specs:
  main:
    short_description: Drives NVIDIA's GPU Operator where the cluster has it, and installs the vendors' operators on request
    description: Its input is the description of the fleet. See the role gpufleet.cluster.node_pools.
    options:
      gpufleet_operator: {type: raw, description: "For nvidia and amd, the chart that Helm is to install."}
      gpu_operator_may_disrupt: {type: bool, description: Whether to make changes that restart the driver. The upgrade playbook sets it.}
