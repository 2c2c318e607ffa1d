---
minor_changes:
  - The modules and roles that are only steps of the playbooks are marked as internal in their documentation. Their names,
    arguments and return values keep working.
  - upgrade - it uses the new internal module ``upgrade_info`` and the new internal role ``node_driver``.
  - verify - ``evidence.json`` has ``cause``, ``remedy`` and ``timed_out`` beside the errors of NVML and amd-smi.
  - On Linux, the modules that run on the controller are no longer packed and given a new Python for each task, which saves
    more than a second a task.
bugfixes:
  - verify, placement - a policy's refusal that has the word "cannot" is no longer taken for a missing right.
  - upgrade - a node that joins after the run has planned no longer fails. It gets its ``NoExecute`` taint in the next run.
