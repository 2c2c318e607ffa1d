---
# For rehearsing driver installations: one node has a driver, one has none, and one runs nouveau.
system-1: {}
gpu-1:
  gpus: [h100, h100]
  labels: {accelerator: h100}
gpu-2:
  gpus: [h100, h100]
  labels: {accelerator: h100}
  nvswitches: 4
  driver: none
  containerd: 2
gpu-3:
  gpus: [h100, h100]
  labels: {accelerator: h100}
  driver: nouveau
