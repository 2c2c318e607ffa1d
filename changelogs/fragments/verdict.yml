---
minor_changes:
  - >-
    The verdicts of ``verify`` and ``accept``, the table of ``usage`` and each node's outcome are printed once, as plain lines after Ansible's recap.
    With a JSON callback they go to standard error. The failing task no longer repeats the verdict: ``verify_result.verdict`` still has it.
