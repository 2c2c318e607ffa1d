---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Gives each tenant a namespace, a quota and network policies
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies:
  - role: gpufleet.cluster.fleet
