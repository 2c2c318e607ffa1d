---
minor_changes:
  - >-
    Many messages, alert texts and task names are reworded. Check ids, alert names, statuses and outcomes are unchanged.
    Update any script that matches a message's words, or that passes a task's name to ``--start-at-task``.
  - A node that maintenance skips because it is busy now names the variables that wait for its jobs or evict them.
