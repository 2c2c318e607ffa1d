---
minor_changes:
  - >-
    ``gpufleet_verify_baseline`` names an earlier ``verify.json``, also one of release 0.1.0. ``verify`` then reports which findings are new and
    which are fixed, and which GPUs, drivers and nodes have changed, in the terminal and as ``changes``.
  - >-
    ``gpufleet_only_namespaces`` gives a team its own ``usage`` and its own attribution in ``verify``, with no other team's pods in any file.
    The other playbooks refuse it. The AWX surveys of both ask for it.
  - >-
    ``verify.json`` and ``evidence.json`` record the run's limits as ``scope``.
bugfixes:
  - >-
    The table of ``usage`` has more decimals for a short window, and shows no amount as 0 unless it is 0.
  - >-
    Where a maintenance has stopped a node's device plugin and exporter, ``verify`` reports that maintenance as one failure of ``node.ready``.
    It reported the two as failures of their own, ahead of their cause.
