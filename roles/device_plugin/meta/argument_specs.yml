---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Runs the NVIDIA device plugin on each pool that has none
    description:
      - Runs NVIDIA's or AMD's device plugin on each pool, so that pods can ask for GPUs. A pool where someone else's plugin
        already runs is left to that plugin. For a pool with C(acceptance.gate), the role also waits for new nodes to pass
        their self-test.
      - See Pools (docs/pools.md) and The gate (docs/gate.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The GPU driver on the nodes and, for NVIDIA, the container toolkit. The role C(driver) can install both.'
      - 'Limit: A restarted plugin forgets which GPUs were unhealthy. So the role replaces plugin pods itself, under a brief
        cordon, and a node with an unhealthy GPU keeps its old pod.'
      - 'Limit: Where cordoned or NotReady nodes have used up C(gpufleet_upgrade_max_unavailable), working plugins stay on
        their old version, with a warning.'
      - 'Limit: If a second plugin appears beside this one, the run is refused. Set C(owners: {plugin: external}) to remove
        this one.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # plugin.yml
      - name: Offer the GPUs to pods
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.node_pools
          - gpufleet.cluster.device_plugin
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          vendor:
            type: raw
            description: 'The GPUs'' vendor: C(nvidia) or C(amd) (docs/amd.md).'
            default: nvidia
          owners:
            type: raw
            description: 'Who manages C(plugin), C(exporter), C(mig) and C(driver): C(auto), C(gpufleet) or C(external). See
              Pools (docs/pools.md). Default: each C(auto).'
          acceptance:
            type: raw
            description: 'The tests that a node must pass. See its keys (docs/variables.md). Default: only C(load), and no
              gate.'
          driver:
            type: raw
            description: 'The driver''s version and set-up. See Drivers (docs/drivers.md). Default: as found.'
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          device_plugin:
            type: raw
            description: NVIDIA's device plugin.
            default: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
          amd_device_plugin:
            type: raw
            description: AMD's (docs/amd.md) device plugin.
            default: docker.io/rocm/k8s-device-plugin:1.31.0.9
          agent:
            type: raw
            description: The node agent. It needs C(sh), C(head), C(seq), C(sleep) and C(nsenter); with tenants, also C(httpd),
              C(wget) and C(timeout).
            default: docker.io/library/busybox:1.37.0
          registry:
            type: raw
            description: Replaces the host of every image that you do not name.
      gpufleet_upgrade_max_unavailable:
        type: raw
        description: The most nodes of the fleet that are out of service, or a share such as C(10%).
        default: '1'
      gpufleet_waivers:
        type: raw
        description: Known failures, each with an end date. See Verification (docs/verify.md).
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_rollout_timeout:
        type: raw
        description: The longest wait for pods, for a reboot, and for a node's checks after maintenance.
        default: 10m
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_only_pools:
        type: raw
        description: 'Limits the run to these pools, with commas between the names. An empty value is refused, and so is C(--limit):
          see Scope (docs/input.md). Default: all.'
      gpufleet_only_nodes:
        type: raw
        description: 'Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool. Default:
          all.'
      gpufleet_kubeconfig:
        type: raw
        description: 'The path of a kubeconfig. Default: see Access (docs/access.md).'
      gpufleet_context:
        type: raw
        description: 'The kubeconfig''s context. Default: the current one.'
      gpufleet_retry_for:
        type: raw
        description: 'How long an API server that stops answering, or is overloaded, is waited for. Default: C(120s), and
          C(8s) until it has answered once.'
      gpufleet_gpu_resources:
        type: raw
        description: More resource names that count GPUs. See Other allocators (docs/allocators.md).
