---
argument_specs:
  main:
    short_description: Judges the fleet, writes the report, and fails the play on a bad verdict
    description: It uses the description of the fleet where there is one. See the role gpufleet.cluster.node_pools.
    options:
      verify_excuse_held: {type: bool, description: Whether the findings of a node on hold are reported without failing the play.}
      gpufleet_report_dir: {type: raw, description: The folder for the reports.}
      gpufleet_checks: {type: raw, description: "A list of your own checks, each with an id and a JMESPath expression."}
      gpufleet_waivers: {type: raw, description: "A list of known failures, each with a check, a reason and an end date."}
      gpufleet_verify_save_evidence: {type: raw, description: Whether to write evidence.json too.}
      gpufleet_verify_from_evidence: {type: raw, description: "The path of saved evidence, to judge instead of a cluster."}
      gpufleet_prometheus_url: {type: raw, description: The URL of the cluster's own Prometheus.}
      gpufleet_verify_probe: {type: raw, description: "Where to start a probe pod: none, pool or node."}
      gpufleet_verify_amd_load: {type: raw, description: "The command in the image amd_probe, to which the seconds are added."}
      gpufleet_verify_fail_on: {type: raw, description: "The mildest status that fails the play: warn, unknown, fail or never."}
      gpufleet_verify_settle: {type: raw, description: How long metrics may trail the kubelet.}
      gpufleet_verify_probe_timeout: {type: raw, description: How long a probe pod may take to start.}
      gpufleet_verify_nvml_timeout: {type: raw, description: How long NVML may take to answer.}
