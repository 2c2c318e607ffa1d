---
minor_changes:
  - tenants - a quota is not lowered below its use unless ``gpufleet_quota_confirm`` is set. ``site`` and ``verify`` warn while it is held.
  - site, upgrade - before a MIG layout changes, the pods and quotas that name a resource which goes are listed.
  - node_pool - new option ``other_selectors``, and new return values ``deferred_labels`` and ``deferred_removals``.
bugfixes:
  - node_pool, site - a label change that would make a DaemonSet delete its pod now waits for ``upgrade``, or for the module's ``evict``. So it is on AKS,
    for a node that leaves its pool's selector, and with ``state=absent``. ``stranded_pods`` now has the pods that select a label which changes.
  - upgrade, maintain - a pod is not evicted if a quota would refuse its replacement.
  - upgrade - a new MIG layout's resources get their limits in the tenants' quotas before a node offers them.
  - mig - a profile with two attributes, such as ``1g.24gb+me,gfx``, has the same resource name in ``verify`` and under the GPU Operator as elsewhere.
