---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Tests an idle node under load, and gives it back or keeps it out
    version_added: 0.2.0
    description:
      - Tests an idle node's GPUs under load, for speed and for wrong results. A node that passes is uncordoned. A node that
        fails stays cordoned, and the other nodes are still tested.
      - Run it through the playbook C(gpufleet.cluster.accept), which orders the nodes, retests those that look slow and writes
        the report. See Acceptance (docs/acceptance.md).
      - 'Needs: In a playbook of your own, the plays of C(accept.yml) (playbooks/accept.yml). The entry point C(main) needs
        a play whose hosts are the nodes, with C(strategy: host_pinned). Under other strategies, the nodes that wait for their
        turn take up every fork.'
      - 'Needs: Credentials (docs/access.md) that may cordon nodes and evict pods, and a fleet that the playbook C(site) has
        set up.'
      - 'Needs: C(gpufleet_pools), or C(gpufleet_only_nodes) in its place.'
      - 'Limit: A busy node is skipped, unless the C(gpufleet_upgrade_*) variables say to wait or to evict.'
      - 'Limit: A GPU''s speed is compared with GPUs of the same model and with its own earlier results. With too few of either,
        speed gets no verdict.'
      - 'Limit: AMD''s GPUs get the hardware checks, and no load.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      acceptance_order:
        type: list
        elements: str
        default: []
        description: The order in which the play's nodes are tested.
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
          expect: {gpus: 8, model: H100}
          acceptance: {tests: [load, dcgm], tolerance: 7%}
      ---
      # accept.yml
      - name: Test the idle nodes under load
        ansible.builtin.import_playbook: gpufleet.cluster.accept
  review.yml:
    short_description: Finds the nodes that look slow now that others have been tested, and so need a second test
    description: Run it on C(localhost), as the playbook does.
    options: {}
  report.yml:
    short_description: Writes the report, and fails the play on a bad verdict
    description: Run it on C(localhost), as the playbook does.
    options: {}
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
      gpufleet_report_dir:
        type: raw
        description: Where the reports go.
        default: reports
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
