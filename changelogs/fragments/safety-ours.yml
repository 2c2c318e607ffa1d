---
minor_changes:
  - verify - the new check ``node.objects`` fails if an object that ``site`` applied was changed or removed. Apply ``extensions/auditor.yml`` again to
    let the auditor run it.
  - tenants - ``take_over`` lets a tenant replace another owner's label or annotation. The old value is recorded, and put back when the key or the
    tenant goes.
bugfixes:
  - manifests, tenants, teardown - an object or a pod that only carries our labels is no longer pruned, taken over or taken for ours. The first
    ``site`` annotates our objects and records them. That restarts no pod.
  - site - fields that others added to our objects are removed, so a network policy that was opened is closed again. To keep an addition, name its
    field manager in the object's annotation ``gpufleet/allow-fields-of`` before the run.
  - verify - ``tenant.namespace`` compares the whole quota, the limit range and the rules of each network policy.
  - tenants - a label or an annotation that the namespace has with another owner's value is refused without ``take_over``. It was overwritten.
  - placement - the list before ``deny`` follows owner references, so a pod is no longer hidden by a workload whose name starts its own. Apply
    ``extensions/maintainer.yml`` again to let the maintainer list ReplicaSets.
  - gpu_operator - a ConfigMap of yours whose name starts with ``gpufleet-`` is no longer taken for ours.
