---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Internal. Reads each node once for the roles that follow, which saves time in a large fleet
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
  - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
