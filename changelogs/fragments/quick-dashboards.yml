---
minor_changes:
  - >-
    The dashboards open quickly on a large fleet, from the new series ``gpufleet:sum:*``.
    The graphs by node show ten nodes unless you raise "most nodes", and the part of a card that is in no slice
    counts as unallocated. Load the new rules with them: for time without ``gpufleet:pod:unmeasured_gpus``, a GPU of unknown use is drawn as idle.
