---
minor_changes:
  - >-
    A node under the collection's cordon has the annotations ``cluster-autoscaler.kubernetes.io/scale-down-disabled`` and
    ``karpenter.sh/do-not-disrupt``, so that no autoscaler deletes it for being empty. Earlier values are put back.
bugfixes:
  - >-
    A cordon that someone set after lifting ours is no longer lifted when the node is given back. One of ours is no longer left
    behind where someone else's was lifted during the maintenance.
  - Giving a node back no longer removes ``gpufleet/paused=no-driver``, or a pause that someone else set.
  - >-
    device_plugin_pods - a restart takes a slot of the budget that all runs share, so it waits for other runs, and leaves a working plugin
    outdated where cordoned or NotReady nodes have used the budget up. It stops at another run's failure, and stops other runs at its own.
    It no longer lifts the cordon of a restart that another run is making, and does not fail on a node that leaves the cluster.
  - >-
    fleet_aks - an upgrade waits for a slot of the budget, ends with the new outcome ``stopped`` if a node or a pool of another run has
    failed, and stops other runs when it fails. A hold or another's cordon ends its wait for jobs at once.
  - >-
    fleet_aks - without eviction, a pool is skipped while the agent of one of its Ready nodes is down, since a job could not be seen there.
    A new node that the autoscaler removes no longer fails the upgrade.
  - fleet_operator - the GPU Operator is not let go on a node that someone has uncordoned since its drain.
