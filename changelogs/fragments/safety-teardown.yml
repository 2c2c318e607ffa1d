---
bugfixes:
  - verify - no node that has or had GPUs is left out of the report. One that has left its pool's selector fails ``node.pool``, and one that no pool selects warns.
    With no description, our pods, the fleet's record and more vendors' labels now show a GPU node too.
