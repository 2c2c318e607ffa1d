---
minor_changes:
  - site, upgrade, maintain, teardown - in check mode they end with a plan on one screen. It says what will be added, changed
    and removed, what that will disrupt, and what cannot be known yet. It is also written as ``plan.json`` and ``plan.html``,
    and passed to AWX as ``gpufleet_plan``.
  - site - with ``--diff``, a new file of more than 8,000 characters, such as a dashboard or the rules, is shown by its size
    and a digest. A change to an existing one is still shown in full.
