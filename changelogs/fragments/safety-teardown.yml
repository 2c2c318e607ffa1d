---
bugfixes:
  - verify - no node that has or had GPUs is left out of the report. One that has left its pool's selector fails ``node.pool``, and one that no pool selects warns.
    With no description, our pods, the fleet's record and more vendors' labels now show a GPU node too.
  - mig, nvme_cache, driver - a node writes its record before the change. A full disk now fails first, with the file's name, and after a killed run
    ``teardown`` still finds the cache, and puts back the right MIG layout and runtime settings.
  - driver - a package hold that was there before ours no longer becomes ours in an upgrade, so ``teardown`` leaves it. The runtime's files are put back in one step.
