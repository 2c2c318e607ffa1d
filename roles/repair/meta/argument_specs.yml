---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Takes the mildest step that a node's faults need, and tests the node
    version_added: 0.2.0
    description:
      - Repairs a node with a failed GPU. It writes a support bundle, takes the mildest step that the fault needs and that
        has not been tried, and tests the node under load. The steps are a GPU reset, a reboot and, on AKS, a new machine.
      - Run it through the playbook C(gpufleet.cluster.repair). See A GPU has failed (docs/incidents.md).
      - 'Needs: In a playbook of your own, the plays of C(repair.yml) (playbooks/repair.yml). The entry point C(main) needs
        a play whose hosts are the nodes, with C(strategy: host_pinned). Under other strategies, the nodes that wait for their
        turn take up every fork.'
      - 'Needs: Credentials (docs/access.md) that may cordon nodes and evict pods, and a fleet that the playbook C(site) has
        set up.'
      - 'Needs: C(gpufleet_only_nodes), with the nodes to repair. C(gpufleet_pools) is optional.'
      - 'Limit: A busy node gets only the bundle, unless the C(gpufleet_upgrade_*) variables say to wait or to evict.'
      - 'Limit: A run takes one step. If the node still fails its test, run it again for the next step.'
      - 'Limit: A machine is replaced only on AKS, and only if C(gpufleet_repair_confirm) names the node.'
      - 'Limit: When many nodes had the same fault within a day, it takes no step, since the cause is probably shared.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # repair.yml
      - name: Repair the named nodes
        ansible.builtin.import_playbook: gpufleet.cluster.repair
  plan.yml:
    short_description: Writes each node's bundle, chooses its step, and orders the nodes
    description: Run it on C(localhost), as the playbook does.
    options: {}
  arrivals.yml:
    short_description: Waits for the AKS nodes that replace others
    description: Run it on C(localhost), as the playbook does.
    options: {}
  report.yml:
    short_description: Lists each node's outcome, and fails the play if one is not repaired
    description: Run it on C(localhost), as the playbook does.
    options: {}
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_repair_confirm:
        type: raw
        description: The AKS nodes whose machine may be deleted, and replaced by a new one.
      gpufleet_repair_max_alike:
        type: raw
        description: 'With more nodes than this that failed alike within a day, C(repair) takes no step. A count, or a share.
          Default: 2, or 10% of the fleet if that is more.'
      gpufleet_reason:
        type: raw
        description: 'Why the nodes are quarantined (docs/incidents.md), in at most 500 characters. Default: none is recorded.'
      gpufleet_diagnose_bug_report:
        type: raw
        description: Add C(nvidia-bug-report.log.gz) to each bundle. It holds the node's command lines and addresses.
        default: 'false'
      gpufleet_report_dir:
        type: raw
        description: Where the reports go.
        default: reports
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          acceptance:
            type: raw
            description: 'The tests that a node must pass. See its keys (docs/variables.md). Default: only C(load), and no
              gate.'
          expect:
            type: raw
            description: 'C(gpus) on each node; C(model), as whole words of the GPU''s name, such as C(H100); C(cuda), the
              version that jobs need; and C(rdma_ports), the InfiniBand or RoCE ports that are up on each node. Default: not
              checked.'
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          dcgm:
            type: raw
            description: C(nv-hostengine) and C(dcgmi), for the test C(dcgm) (docs/vendor-tests.md).
            default: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
          nccl:
            type: raw
            description: C(all_reduce_perf), for the test C(nccl) (docs/vendor-tests.md).
            default: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu24.04-nccl2.30.4-1-2eedd7c
          load:
            type: raw
            description: 'Runs the probe''s (docs/verify.md) CUDA load. It needs C(python3), 3.9 or later, and glibc: Alpine
              will not do.'
            default: docker.io/library/python:3.13.15-slim-bookworm
      gpufleet_verify_fail_on:
        type: raw
        description: 'The mildest status that fails the play: C(warn), C(unknown), C(fail) or C(never).'
        default: unknown
      gpufleet_only_pools:
        type: raw
        description: 'Limits the run to these pools, with commas between the names. An empty value is refused, and so is C(--limit):
          see Scope (docs/input.md). Default: all.'
      gpufleet_only_nodes:
        type: raw
        description: 'Only these nodes are marked, maintained and verified. A DaemonSet still covers its whole pool. Default:
          all.'
      gpufleet_upgrade_max_unavailable:
        type: raw
        description: The most nodes of the fleet that are out of service, or a share such as C(10%).
        default: '1'
      gpufleet_upgrade_wait_for_jobs:
        type: raw
        description: How long a cordoned node waits for its jobs.
        default: '0'
      gpufleet_upgrade_evict:
        type: raw
        description: Evict the jobs that remain, instead of skipping the node.
        default: 'false'
      gpufleet_upgrade_drain_timeout:
        type: raw
        description: How long evictions are retried.
        default: 10m
      gpufleet_upgrade_stop_after:
        type: raw
        description: 'No further node is started after this time. Default: never.'
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_rollout_timeout:
        type: raw
        description: The longest wait for pods, for a reboot, and for a node's checks after maintenance.
        default: 10m
      gpufleet_verify_probe_timeout:
        type: raw
        description: How long a probe pod may take to start.
        default: 5m
      gpufleet_verify_nvml_timeout:
        type: raw
        description: How long NVML may take to answer.
        default: 20s
      gpufleet_waivers:
        type: raw
        description: Known failures, each with an end date. See Verification (docs/verify.md).
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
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
