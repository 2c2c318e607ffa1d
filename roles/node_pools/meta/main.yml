---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Makes the AKS pools, and labels and taints the nodes of each pool
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
