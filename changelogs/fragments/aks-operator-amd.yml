---
bugfixes:
  - AKS - ``site``, the canary and an image upgrade wait for the reboot that AKS gives each new MIG node. Our device plugin offers
    no GPU on a node that is about to reboot, or whose GPUs AKS is still cutting.
  - AKS - a cache that the node image cannot build is refused before the pool is made. That is one on several disks or with
    ``filesystem`` set to ``xfs`` on Azure Linux, and any on Azure Container Linux, where ``time_slicing`` is refused too.
  - AKS - a cluster that is AKS Automatic, or enforces Deployment Safeguards on ``gpufleet-system`` or ``gpufleet-monitoring``, is refused
    before any write, with the ``az`` command that fixes it.
  - nvme_cache - with no ``filesystem``, a node without xfsprogs, such as Azure Linux, gets ext4 instead of an error.
  - GPU Operator - with time slicing, each pod's load read 0. The operator's exporter now gets ``hostPID``, and ``teardown`` restores it.
  - GPU Operator - the chart's node discovery now tolerates the pools' taints, without which the operator saw no GPU there. Where a pool has
    a taint of its own, a release that ``gpufleet_operator`` installed earlier gets these values at the next ``upgrade``.
  - GPU Operator - its pods now tolerate the taint that Azure gives a Spot pool.
  - AMD - the device plugin stops offering a GPU that the exporter finds unhealthy. The two share ``/var/lib/amd-metrics-exporter`` on the node.
  - GPU Operator - after installing it, ``site`` also waits for a node whose driver pod is being replaced. The operator could lift the cordon
    of that node in the middle of a MIG change.
