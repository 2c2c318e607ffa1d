---
gpufleet_monitoring: {interval: 2}
gpufleet_verify_probe: none
gpufleet_tenants: []
gpufleet_admission: {mode: disabled}
gpufleet_pools:
  - name: gke
    selector: {cloud.google.com/gke-nodepool: gpu}
    expect: {gpus: 2, model: A100}
  - name: minimal
    selector: {accelerator: h100}
  - name: burst
    selector: {karpenter.sh/nodepool: gpu}
