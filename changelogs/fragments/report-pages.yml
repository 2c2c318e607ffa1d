---
minor_changes:
  - >-
    ``verify.html`` has a table of nodes, and a click on a device shows its findings, pods, readings, inventory and history.
    ``verify.json`` has the same facts in the new keys ``nodes``, ``readings`` and ``history``.
  - The report pages share one look, and work in dark mode, on a phone, in print and from the keyboard.
bugfixes:
  - >-
    In ``verify.html`` a device has the colour of its worst finding, and its attribution is a separate mark.
    A GPU with a hardware fault, or whose health was not checked, was drawn green if its metrics named the right pod.
  - The summary of ``verify`` says where a check was skipped, if it was also judged somewhere else.
