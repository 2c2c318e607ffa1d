---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Judges the fleet, writes the report, and fails the play on a bad verdict
    description:
      - Checks the GPU nodes, their hardware and their monitoring, and checks that each GPU's metrics name the pod that holds
        it. It writes a report, and fails the play if the verdict is bad. It also works on a cluster that this collection
        did not set up.
      - See Verification (docs/verify.md) and Checks (docs/checks.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) for the cluster. A read-only account is enough for
        an audit.'
      - 'Needs: To read NVML: the node agent, and C(pods/exec) in C(gpufleet-system). To run the probe pod: the right to create
        it.'
      - 'Needs: No description of the fleet. Without C(gpufleet_pools), every node that has or had GPUs is checked.'
      - 'Limit: By default it starts a short probe pod in each idle pool, and test pods in each tenant. C(gpufleet_verify_probe:
        none) and check mode start none.'
      - 'Limit: A check that could not be decided is C(unknown), and fails the play by default.'
      - 'Limit: In check mode it gives no verdict if an earlier task predicted a change.'
      - 'Limit: It does not stress the GPUs. The role C(acceptance) does that.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      verify_excuse_held:
        type: bool
        version_added: 0.2.0
        description: Whether findings on a node with the annotation C(gpufleet/hold) are reported without failing the play.
      gpufleet_report_dir:
        type: raw
        description: 'Where the reports go. Default: C(reports).'
      gpufleet_checks:
        type: raw
        description: Your own checks. See Verification (docs/verify.md).
      gpufleet_waivers:
        type: raw
        description: Known failures, each with an end date. See Verification (docs/verify.md).
      gpufleet_prometheus_url:
        type: raw
        description: 'The address of your own Prometheus (docs/monitoring.md). Default: found by its Service.'
      gpufleet_verify_save_evidence:
        type: raw
        description: 'Also write C(evidence.json). Default: C(false).'
      gpufleet_verify_from_evidence:
        type: raw
        description: Judge this saved evidence, and no cluster.
      gpufleet_verify_probe:
        type: raw
        description: 'A probe pod for each idle C(pool), each C(node) with a free device, or C(none). Default: C(pool).'
      gpufleet_verify_amd_load:
        type: raw
        description: 'The command of AMD''s probe (docs/amd.md). Default: the image''s entry point.'
      gpufleet_verify_fail_on:
        type: raw
        description: 'The mildest status that fails the play: C(warn), C(unknown), C(fail) or C(never). Default: C(unknown).'
      gpufleet_verify_settle:
        type: raw
        description: 'How long a node is read again while its metrics may only be late. Default: two of the exporter''s intervals
          and 25 s; a minute more with another''s Prometheus.'
      gpufleet_verify_probe_timeout:
        type: raw
        description: 'How long a probe pod may take to start. Default: C(5m).'
      gpufleet_verify_nvml_timeout:
        type: raw
        description: 'How long NVML may take to answer. Default: C(20s).'
    examples: |
      # audit.yml
      - name: Audit the GPU nodes
        hosts: localhost
        gather_facts: false
        vars:
          gpufleet_verify_probe: none
          gpufleet_verify_fail_on: never
        roles:
          - gpufleet.cluster.verify
        tasks:
          - name: Use the verdict
            ansible.builtin.debug:
              msg: "The fleet's status is {{ verify_result.summary.status }}."
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_verify_probe:
        type: raw
        description: A probe pod for each idle C(pool), each C(node) with a free device, or C(none).
        default: pool
      gpufleet_verify_fail_on:
        type: raw
        description: 'The mildest status that fails the play: C(warn), C(unknown), C(fail) or C(never).'
        default: unknown
      gpufleet_verify_settle:
        type: raw
        description: 'How long a node is read again while its metrics may only be late. Default: two of the exporter''s intervals
          and 25 s; a minute more with another''s Prometheus.'
      gpufleet_verify_amd_load:
        type: raw
        description: 'The command of AMD''s probe (docs/amd.md). Default: the image''s entry point.'
      gpufleet_verify_probe_timeout:
        type: raw
        description: How long a probe pod may take to start.
        default: 5m
      gpufleet_verify_nvml_timeout:
        type: raw
        description: How long NVML may take to answer.
        default: 20s
      gpufleet_verify_alerts:
        type: raw
        description: C(check) that alerts go somewhere, also C(send) a test alert (docs/receivers.md), or C(none).
        default: check
      gpufleet_verify_throughput:
        type: raw
        description: Measure each node's cache.
        default: 'false'
      gpufleet_verify_save_evidence:
        type: raw
        description: Also write C(evidence.json).
        default: 'false'
      gpufleet_verify_from_evidence:
        type: raw
        description: Judge this saved evidence, and no cluster.
      gpufleet_verify_baseline:
        type: raw
        description: An earlier C(verify.json), to report what has changed (docs/verify.md).
      gpufleet_only_namespaces:
        type: raw
        description: 'Gives a team its own C(usage) (docs/usage.md) and C(verify) (docs/verify.md). Every other playbook refuses
          it. Default: all.'
      gpufleet_checks:
        type: raw
        description: Your own checks. See Verification (docs/verify.md).
      gpufleet_waivers:
        type: raw
        description: Known failures, each with an end date. See Verification (docs/verify.md).
      gpufleet_report_dir:
        type: raw
        description: Where the reports go.
        default: reports
      gpufleet_prometheus_url:
        type: raw
        description: 'The address of your own Prometheus (docs/monitoring.md). Default: found by its Service.'
      gpufleet_prometheus_service:
        type: raw
        description: 'Your own Prometheus''s Service, as C(NAMESPACE/NAME:PORT). Default: found.'
      gpufleet_prometheus_token:
        type: raw
        description: A bearer token for C(gpufleet_prometheus_url).
      gpufleet_prometheus_ca_cert:
        type: raw
        description: The CA certificate file for C(gpufleet_prometheus_url).
      gpufleet_prometheus_headers:
        type: raw
        description: 'HTTP headers for Prometheus: a map, or C(name=value) pairs with commas between them.'
      gpufleet_prometheus_selector:
        type: raw
        description: 'The labels of this cluster''s series: a map, or C(name=value) pairs.'
      gpufleet_pools:
        type: list
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
        elements: dict
        options:
          expect:
            type: raw
            description: 'C(gpus) on each node; C(model), as whole words of the GPU''s name, such as C(H100); C(cuda), the
              version that jobs need; and C(rdma_ports), the InfiniBand or RoCE ports that are up on each node. Default: not
              checked.'
      gpufleet_monitoring:
        type: raw
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
      gpufleet_admission:
        type: raw
        description: 'Which pods may run on GPU nodes. See Placement and tenants (docs/tenants.md). Default: warns.'
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_agent:
        type: raw
        description: C(disabled) runs no agent. Then NVML is not read, the driver is only verified, and MIG, time slicing
          and a cache cannot be set.
        default: enabled
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          load:
            type: raw
            description: 'Runs the probe''s (docs/verify.md) CUDA load. It needs C(python3), 3.9 or later, and glibc: Alpine
              will not do.'
            default: docker.io/library/python:3.13.15-slim-bookworm
          probe:
            type: raw
            description: dcgmproftester. It is pulled only if you name it, and then replaces C(load) in the probe on whole
              GPUs.
            default: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
          amd_probe:
            type: raw
            description: The load of the probe pod on AMD's GPUs. AMD publishes no small image with one.
          agent:
            type: raw
            description: The node agent. It needs C(sh), C(head), C(seq), C(sleep) and C(nsenter); with tenants, also C(httpd),
              C(wget) and C(timeout).
            default: docker.io/library/busybox:1.37.0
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
