---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Runs Prometheus, unless the cluster has its own
    description:
      - Runs Prometheus with the scrape jobs, recording rules and alerts for your GPUs. With C(receivers), it also runs Alertmanager.
        If the cluster has a Prometheus of its own, the role provides the jobs and rules for that one instead.
      - See Monitoring (docs/monitoring.md) and Getting alerts (docs/receivers.md).
      - 'Needs: A play on C(localhost), and credentials (docs/access.md) that may change the cluster.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: An exporter on the GPU nodes, such as that of the role C(exporter).'
      - 'Needs: A default StorageClass, or C(storage_class). Without one, a restart of Prometheus loses its data.'
      - 'Limit: B(Without C(receivers) or C(alertmanagers), alerts reach no one.)'
      - 'Limit: A password in C(remote_write) or C(alertmanagers) is refused. Put it in a Secret, and name that in C(secrets).'
      - 'Limit: Azure Monitor and Google''s managed Prometheus have limits of their own (docs/managed-stores.md).'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options: {}
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      gpufleet_monitoring:
        retention: 60d
        storage_size: 100Gi
      ---
      # prometheus.yml
      - name: Collect the GPUs' metrics
        hosts: localhost
        gather_facts: false
        roles:
          - gpufleet.cluster.exporter
          - gpufleet.cluster.prometheus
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
          shards:
            type: raw
            description: How many Prometheuses share the nodes (docs/sizing.md), and write to your store. At most 16.
            default: '1'
          interval:
            type: raw
            description: The time between the exporter's collections, and between scrapes. The default grows with the fleet
              (docs/sizing.md).
            default: 10s
          counters:
            type: raw
            description: 'Replaces the list of DCGM fields. An entry is a name, or a map of C(name), C(type) and C(help).
              Default: see Monitoring (docs/monitoring.md).'
          counters_file:
            type: raw
            description: Replaces the DCGM fields with a counters file (docs/input.md) of dcgm-exporter.
          extra_counters:
            type: raw
            description: DCGM fields to collect in addition.
          retention:
            type: raw
            description: How long Prometheus keeps data, while it fits in 80% of C(storage_size).
            default: 35d
          storage_size:
            type: raw
            description: The size of Prometheus's volume. The default grows with the fleet (docs/sizing.md).
            default: 50Gi
          storage_class:
            type: raw
            description: 'The StorageClass of Prometheus''s volume. Default: the default class.'
          cpu_request:
            type: raw
            description: Prometheus's CPU request. The default grows with the fleet (docs/sizing.md).
            default: 100m
          memory_request:
            type: raw
            description: Prometheus's memory request. The default grows with the fleet (docs/sizing.md).
            default: 256Mi
          memory_limit:
            type: raw
            description: Prometheus's memory limit. The default grows with the fleet (docs/sizing.md).
            default: 4Gi
          node_selector:
            type: raw
            description: The labels of the nodes for Prometheus, Alertmanager and Grafana.
          tolerate:
            type: raw
            description: A list of taints that Prometheus, Alertmanager and Grafana tolerate.
          receivers:
            type: raw
            description: Who is told of alerts, by an Alertmanager of ours. See Getting alerts (docs/receivers.md).
          alertmanagers:
            type: raw
            description: Your own Alertmanagers. See Monitoring (docs/monitoring.md).
          remote_write:
            type: raw
            description: Stores to which Prometheus also sends its samples.
          secrets:
            type: raw
            description: Secrets to mount in Prometheus, for C(alertmanagers) and C(remote_write).
          external_labels:
            type: raw
            description: 'Labels on the alerts and samples that are sent. Default: the fleet''s name as C(cluster).'
          scrape_namespaces:
            type: raw
            description: Namespaces whose pods may ask to be scraped, besides the tenants'.
          dashboards:
            type: raw
            description: 'Your own dashboards: JSON files, or folders of them.'
          prometheus:
            type: raw
            description: 'The operator''s Prometheus to serve, as C(NAMESPACE/NAME). Default: the only one.'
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
      gpufleet_tenants:
        type: raw
        description: 'Namespaces, quotas and network policies. See Placement and tenants (docs/tenants.md). Default: as found.'
      gpufleet_aks:
        type: raw
        description: The cluster in Azure, and the sign-in. See AKS (docs/aks.md).
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          prometheus:
            type: raw
            description: Prometheus.
            default: quay.io/prometheus/prometheus:v3.13.2
          alertmanager:
            type: raw
            description: Alertmanager, 0.28 or later.
            default: quay.io/prometheus/alertmanager:v0.34.0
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
