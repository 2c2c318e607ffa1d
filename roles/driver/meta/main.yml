---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Installs the driver on nodes that have none, sets up idle ones, and lists what waits for an upgrade
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
  - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
