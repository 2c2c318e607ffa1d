---
bugfixes:
  - verify - no node that has or had GPUs is left out of the report. One that has left its pool's selector fails ``node.pool``, and one that no pool
    selects warns. With no description, our pods, the fleet's record and more vendors' labels now show a GPU node too.
  - mig, nvme_cache, driver - a node writes its record before the change. A full disk now fails first, with the file's name, and after a killed run
    ``teardown`` still finds the cache, and puts back the right MIG layout and runtime settings.
  - driver - a package hold that was there before ours no longer becomes ours in an upgrade, so ``teardown`` leaves it. The runtime's files are put
    back in one step.
  - teardown - a volume claim and its volume stay while an unfinished pod mounts the claim, also after its pool was renamed. So does the cache behind
    it.
  - nvme_cache - a volume is not deleted under a pod that started during the run, or that mounts it through another's claim.
  - teardown - it holds the maintenance slots of its nodes, and cordons a node while its layout, cache or runtime settings go. It never lifts
    another's cordon, and a node with ``gpufleet/hold`` keeps its layout and settings. One pool can be torn down while another is maintained.
  - teardown - our labels stay where a GPU DaemonSet selects them by affinity, and pods that could not come back without them are listed.
  - teardown, site, upgrade - a record of a later format in the cluster is refused before the first write. Teardown also checks the records on the
    nodes' disks first.
  - site - the stale GPU count of a node that is not Ready is no longer taken for another's device plugin. A pool that ``auto`` leaves to another
    plugin gets a warning.
  - teardown - a node that joined after the last run and is down keeps its agent, so a later teardown can remove its layout and its cache.
