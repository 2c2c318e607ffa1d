---
minor_changes:
  - node_maintenance - new options ``force``, ``builtin`` and ``fail_at_exit``, and new return values ``findings``, ``gone`` and ``outcomes``.
  - upgrade, maintain - each node's outcome names the pods that were evicted, in the summary and in ``gpufleet_upgrade``.
  - maintenance_info - the order lists GPU processes outside any pod, and says which nodes are left out and why. A held node was listed as idle.
bugfixes:
  - upgrade, maintain, driver - a pod with a resource claim counts as a job before it has a process on the GPU, so it is evicted only on request.
  - node_maintenance - ``state=released`` runs the node's checks, and refuses a sick or held node with the findings. ``force=true`` gives it back as
    before.
  - site, upgrade - they no longer resume or give back a node of ``maintain`` whose ``maintenance_reason`` is ``upgrade``.
  - maintenance - a parser error, Ctrl-C or the loss of the only host leaves its reason on a changed node, and ends the pause of its plugin.
  - upgrade, maintain - a node that leaves the cluster, or that is not Ready before its change, is skipped and no longer stops the roll-out.
  - upgrade, maintain - a pod that its quota would keep from coming back is not evicted.
  - upgrade - the findings of a node on hold are reported, and no longer fail the run.
  - site, upgrade, maintain - check mode asks the budget and tries the evictions. In ``site --check``, a change that waits for a job is no longer
    counted as one.
  - maintenance_info - ``nodes`` no longer reaches past ``gpufleet_only_pools`` and ``gpufleet_only_nodes``.
