---
gpufleet_monitoring: {interval: 2}
gpufleet_verify_probe: none
gpufleet_pools:
  - name: cuda
    selector: {accelerator: a100}
  - name: rocm
    vendor: amd
    selector: {accelerator: mi300x}
    expect: {gpus: 2, model: MI300X}
gpufleet_tenants:
  - {name: jobs, workload: training, quota: {nvidia.com/gpu: 1, amd.com/gpu: 2}}
