---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Keeps GPU nodes for GPU work, and GPU work on GPU nodes
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
