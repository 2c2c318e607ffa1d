---
minor_changes:
  - >-
    ``verify`` needs one exec for each node in place of two, where the device plugin is ours and the node has containerd's ``ctr``.
    The agent then runs ``nvidia-smi`` in the plugin's container. A failure is still judged through the API server.
