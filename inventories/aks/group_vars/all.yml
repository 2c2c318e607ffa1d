---
# GPU pools on an existing AKS cluster. docs/aks.md is the guide, and docs/tested.md says what has been tested.
gpufleet_name: prod

gpufleet_aks:
  resource_group: ml
  cluster: prod
  # Your `az login`. The subscription is AZURE_SUBSCRIPTION_ID, or the key subscription_id.
  auth: cli
  # Without this, the current context of your kubeconfig is used.
  fetch_kubeconfig: user
  # AKS's default channel reimages every week, and does not wait for jobs. This is for the whole cluster.
  # upgrade_channel: {node_os: None}

gpufleet_pools:
  - name: inference
    aks:
      vm_size: Standard_NC24ads_A100_v4
      # With min_count: 0 it costs nothing until a pod asks for a GPU, and there is no GPU to verify until then.
      min_count: 1
      max_count: 4
      # The upgrade playbook moves it to the latest image, after one extra node has proved that.
      node_image: latest
      canary: true
    # Seven slices on each GPU. Another layout needs a new pool.
    mig: {layout: {1g.10gb: 7}}
    # The size's local NVMe disk, with a claim in this namespace.
    cache: {path: /mnt/gpu-cache, namespaces: [vision]}

  # - name: batch
  #   aks: {vm_size: Standard_ND96isr_H100_v5, spot: true, max_count: 2, zones: [1]}

  # A pool that Terraform owns gets the plugin and the exporter, and is verified. Azure is never written to for it.
  # - name: training
  #   aks: {name: gputrain, manage: false}
