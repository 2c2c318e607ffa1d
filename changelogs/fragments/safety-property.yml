---
minor_changes:
  - maintenance_info - new option ``ended_pods``, by which ``upgrade --check`` does not call a node busy with a pod that a label change would end first.
  - maintenance_info - new option ``started_pods``, by which ``upgrade --check`` calls a node busy where a new label would start a DaemonSet's GPU pod.
  - upgrade - a NoExecute taint that evicts only the pods that a label change ends anyway is set with that label, and the node is not drained for it.
