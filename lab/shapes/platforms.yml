---
# For nodes unlike the usual ones: one as GKE makes it, and one with no Python, as on Talos.
system-1: {}
gke-1:
  gpus: [a100-80, a100-80]
  labels: {cloud.google.com/gke-nodepool: gpu, cloud.google.com/gke-accelerator: nvidia-a100-80gb}
  variant: gke
minimal-1:
  gpus: [h100, h100]
  labels: {accelerator: h100}
  variant: no-python
