---
# Describe your fleet here. Leave out gpufleet_kubeconfig and every secret: AWX's credentials give those.
gpufleet_name: prod
gpufleet_pools:
  - name: training
    selector: {rack: r12}
