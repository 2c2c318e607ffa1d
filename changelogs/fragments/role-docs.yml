---
minor_changes:
  - Each role has a README with an example, and ``ansible-doc -t role`` shows its requirements, limits, example and variables.
  - "``make manual`` builds the guides and the reference into one searchable site that works offline."
