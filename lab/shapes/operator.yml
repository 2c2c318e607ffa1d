---
# With a stand-in for NVIDIA's GPU Operator, which waits for a ClusterPolicy. lab/charts/gpu-operator makes one.
gpu_operator: true
system-1: {}
a100-1:
  gpus: [a100-80, a100-80]
  labels: {accelerator: a100}
h100-1:
  gpus: [h100]
  labels: {accelerator: h100}
