---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Runs dcgm-exporter on each pool that has none
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
  - role: gpufleet.cluster.node_setup
