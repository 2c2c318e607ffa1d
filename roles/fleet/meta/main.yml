---
# Other roles depend on this one, so its argument spec has no entry `main`: that check runs under any --tags, and Ansible then counts the role as done.
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Internal. Checks the description, and records the fleet in the cluster
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
