---
minor_changes:
  - Long lists of nodes and pods take less time, since the next page is fetched while the last one is parsed.
