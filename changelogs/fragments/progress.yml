---
minor_changes:
  - >-
    A task that takes more than ten seconds says what it is waiting for and how far that is, every 30 seconds.
    The lines go to standard error, and appear in AWX's log, so AWX no longer drops a job as silent.
