---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Drives NVIDIA's GPU Operator where the cluster has it, and installs the vendors' operators on request
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
