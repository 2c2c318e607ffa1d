---
# The cluster is that of the inventory source's credential.
plugin: gpufleet.cluster.nodes
