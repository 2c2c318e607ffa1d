---
# The types are raw, so that the collection's own parser reports a mistake, with its place and the fix.
argument_specs:
  main:
    short_description: Makes the AKS pools, and labels and taints the nodes of each pool
    description: The collection's docs/variables.md has every key and default.
    options:
      gpufleet_name: {type: raw, description: The fleet's name. A cluster that records another is refused.}
      gpufleet_pools: {type: raw, description: "A list of pools, each with a name, and a selector or aks."}
      gpufleet_aks: {type: raw, description: "The AKS cluster, the sign-in and the upgrade channel."}
      node_pools_leave_failed: {type: bool, description: Whether a failed AKS pool is left to a later upgrade. The upgrade playbook sets it.}
      gpufleet_monitoring: {type: raw, description: A map of settings for the exporter and Prometheus.}
      gpufleet_images: {type: raw, description: "A map of images by part, and a registry for a mirror."}
      gpufleet_kubeconfig: {type: raw, description: The path of a kubeconfig.}
      gpufleet_context: {type: raw, description: The kubeconfig's context.}
      gpufleet_only_pools: {type: raw, description: The pools that this run may touch.}
      gpufleet_only_nodes: {type: raw, description: The nodes that this run may touch.}
      gpufleet_agent: {type: raw, description: Whether the node agent is enabled or disabled.}
      gpufleet_rollout_timeout: {type: raw, description: How long a roll-out may take.}
