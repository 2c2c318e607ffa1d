---
# An AKS cluster. Its nodes are those of its pools: at first, one of the pool `system`.
aks: true
