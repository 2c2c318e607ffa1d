---
# It is apart from the role driver because it runs in each node's turn, where that role's dependencies must not.
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Internal. Changes the driver of a node that is in maintenance, or puts the earlier one back
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
