---
minor_changes:
  - maintenance_info - new option ``ended_pods``, by which ``upgrade --check`` does not call a node busy with a pod that a label change would end first.
