---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Runs Grafana with its data source and dashboard
    description:
      - Runs Grafana with the GPU dashboards, and with the bundled Prometheus as its data source. If the cluster has its own
        monitoring stack, the role provides only the dashboards.
      - See Monitoring (docs/monitoring.md) and Dashboards (docs/dashboards.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: The recording rules of the role C(prometheus), which the dashboards query.'
      - 'Limit: What you save in the bundled Grafana is lost at its next restart. Export your dashboards as JSON, and list
        the files in C(dashboards).'
      - 'Limit: The role creates no Ingress.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # grafana.yml
      - name: Draw the GPUs' metrics
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.exporter
          - gpufleet.cluster.prometheus
          - gpufleet.cluster.grafana
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
      gpufleet_monitoring:
        type: dict
        description: Settings for the exporter, Prometheus and Grafana. See its keys (docs/variables.md).
        options:
          stack:
            type: raw
            description: C(bundled) installs Prometheus and Grafana; C(existing) installs neither.
            default: auto
          dashboards:
            type: raw
            description: 'Your own dashboards: JSON files, or folders of them.'
          interval:
            type: raw
            description: The time between the exporter's collections, and between scrapes. The default grows with the fleet
              (docs/sizing.md).
            default: 10s
          node_selector:
            type: raw
            description: The labels of the nodes for Prometheus, Alertmanager and Grafana.
          tolerate:
            type: raw
            description: A list of taints that Prometheus, Alertmanager and Grafana tolerate.
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          grafana:
            type: raw
            description: Grafana.
            default: docker.io/grafana/grafana:13.2.0
          registry:
            type: raw
            description: Replaces the host of every image that you do not name.
      gpufleet_report_dir:
        type: raw
        description: Where the reports go.
        default: reports
      gpufleet_rollout_timeout:
        type: raw
        description: The longest wait for pods, for a reboot, and for a node's checks after maintenance.
        default: 10m
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_pools:
        type: raw
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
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
