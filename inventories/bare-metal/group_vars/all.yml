---
# A cluster on your own machines. The nodes of a pool without `driver` have the NVIDIA driver and container toolkit already.
gpufleet_name: prod
# Without this, the current context of your kubeconfig is used.
gpufleet_context: prod

gpufleet_pools:
  - name: training
    # A label that the nodes have from the start.
    selector: {rack: r12}
    # verify fails on a node that differs.
    expect: {gpus: 8, model: H100}
    # site installs it on new nodes, and upgrade changes it on the others.
    driver: {version: "580.105.08"}
    # Its blank disks of this model become one scratch file system.
    cache: {path: /mnt/gpu-cache, models: [SAMSUNG MZQL27T6HBLA-00A07], disks: 4, namespaces: [vision]}
    labels: {team: research}

  - name: inference
    selector: {rack: r13}
    # Seven slices on each GPU, advertised as nvidia.com/gpu.
    mig: {layout: {1g.10gb: 7}}

  - name: notebooks
    selector: {gpu: t4}
    # Four pods for each GPU, with no memory isolation between them.
    time_slicing: {replicas: 4}
    # These nodes take other pods too.
    taints: []

# Start with warn, read the list of workloads that site prints, and then switch to deny.
gpufleet_admission: {mode: warn}

gpufleet_tenants:
  - name: vision
    workload: training
    quota: {nvidia.com/gpu: 16}
    # A tenant reaches only DNS and its own pods, unless you add more.
    egress: [{ports: [{port: 443}]}]
