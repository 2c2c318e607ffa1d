---
# A mixed fleet. `amd_gpus` is a count of MI300X.
system-1: {}
a100-1:
  gpus: [a100-80]
  labels: {accelerator: a100}
mi300-1:
  amd_gpus: 2
  labels: {accelerator: mi300x}
