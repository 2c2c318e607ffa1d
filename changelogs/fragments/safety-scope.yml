---
minor_changes:
  - maintenance_tasks_info - new module that parses files of tasks and runs none.
  - An unknown ``gpufleet_*`` variable gets one warning a run.
security_fixes:
  - monitoring - a credential in a query or a header of ``remote_write`` or ``alertmanagers`` was stored in a ConfigMap and shown in diffs. It is now
    kept in the Secret ``prometheus-config``. Change such a key, and apply ``extensions/maintainer.yml`` again if you use that role.
  - No error quotes the login or the query of a URL. A URL with a credential is refused where diffs and reports would show it.
bugfixes:
  - An empty or blank ``gpufleet_only_nodes`` or ``gpufleet_only_pools`` no longer means the whole fleet. A run that changes anything refuses it, and
    ``verify`` and ``usage`` warn. AWX's surveys now ask for at least one character, so run ``configure.yml`` again.
  - node_pool - an empty ``only_nodes`` is refused too. Leave it out to reach every node of the pool.
  - An unknown variable that reads as a limit, such as ``gpufleet_teardown_only_pools``, is refused instead of ignored.
  - A description, a limit or a context in a group that ``localhost`` is not in is refused instead of ignored. One that only ``localhost`` has now
    also holds for the nodes of a roll-out.
  - maintenance - your tasks are parsed before the first cordon, and ``delegate_to`` reaches a ``localhost`` that the inventory lists with no
    connection.
  - A waiver of a check that does not exist, and a quota on a mistyped GPU such as ``nvidia.com/gpus``, are refused. Both did nothing.
  - The time to parse a description no longer grows with tenants times pools.
