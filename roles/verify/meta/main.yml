---
galaxy_info:
  author: The gpufleet.cluster contributors
  description: Judges the fleet, writes the report, and fails the play on a bad verdict
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
