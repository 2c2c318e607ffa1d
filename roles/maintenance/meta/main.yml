---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Takes a node out of service, runs your tasks, checks it and gives it back
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
