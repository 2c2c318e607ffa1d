---
# The smallest fleet with a cache, a MIG layout and time slicing, each on a node of its own.
system-1: {}
h100-1:
  gpus: [h100]
  labels: {accelerator: h100}
  spare_disk: 2
a100-1:
  gpus: [a100-80]
  labels: {accelerator: a100}
t4-1:
  gpus: [t4]
  labels: {accelerator: t4}
