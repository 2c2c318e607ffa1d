---
# What `make docs` needs, beside a role's README, to write its meta/argument_specs.yml and the README's tables.
#
# variables:    The gpufleet_* variables that shape the role's work, without the prefix. `pools.mig` is one key of a variable,
#               and a name in capitals is a table of _description/variables.py. The meanings come from there.
# entry_points: As in an argument spec. Ansible adds a task for the entry point whose name is exactly `tasks_from`, or `main`.
#               So a name that ends in .yml documents an entry point, and adds no task.
# checked:      The gpufleet_* variables among the options of `main`. Add none: Ansible evaluates each of them
#               under any --tags, and so fails on a variable that only the skipped tasks would have defined.
shared:
  connection: &connection [kubeconfig, context, retry_for, gpu_resources]
  site: &site [name, pools, only_pools, only_nodes, *connection]
  pods: &pods [rollout_timeout, images.registry]
  # What decides when a node is taken out of service.
  turn: &turn
    - [only_pools, only_nodes, upgrade_max_unavailable, upgrade_wait_for_jobs, upgrade_evict, upgrade_drain_timeout, upgrade_stop_after]
    - [agent, rollout_timeout, verify_probe_timeout, verify_nvml_timeout, waivers, images.load, name, pools, *connection]
  counters: &counters [monitoring.counters, monitoring.counters_file, monitoring.extra_counters]

roles:
  acceptance:
    variables: [pools.acceptance, pools.expect, images.dcgm, images.nccl, verify_fail_on, report_dir, *turn]
    entry_points:
      main:
        version_added: 0.2.0
        options:
          acceptance_order: {type: list, elements: str, default: [], description: The order in which the play's nodes are tested.}
      review.yml: {short_description: "Finds the nodes that look slow now that others have been tested, and so need a second test"}
      report.yml: {short_description: "Writes the report, and fails the play on a bad verdict"}

  device_plugin:
    variables:
      - [pools.vendor, pools.owners, pools.acceptance, pools.driver, images.device_plugin, images.amd_device_plugin, images.agent]
      - [upgrade_max_unavailable, waivers, agent, *pods, *site]
    entry_points: {main: {}}

  driver:
    variables: [pools.driver, pools.owners, agent, upgrade_max_unavailable, upgrade_rollback, rollout_timeout, *site]
    entry_points: {main: {}}

  exporter:
    variables: [monitoring.interval, *counters, pools.vendor, pools.owners, images.exporter, images.amd_exporter, *pods, *site]
    entry_points: {main: {}}

  fleet:
    # It checks every variable. But Ansible copies this spec for each role that depends on it, and the whole list costs `site` 0.4 s.
    variables: [name, pools, monitoring.stack]
    entry_points: {main.yml: {}}

  gpu_operator:
    variables:
      - [operator, pools.owners, pools.taints, pools.driver, pools.mig, pools.time_slicing, *counters]
      - [upgrade_evict, rollout_timeout, *site]
    checked: [operator]
    entry_points:
      main:
        options:
          gpu_operator_may_disrupt: {type: bool, description: Whether to make changes that restart the driver. The playbook `upgrade` sets it.}

  grafana:
    variables:
      - [monitoring.stack, monitoring.dashboards, monitoring.interval, monitoring.node_selector, monitoring.tolerate]
      - [images.grafana, report_dir, *pods, *site]
    entry_points: {main: {}}

  maintenance:
    variables: [*turn, upgrade_probe, upgrade_measure]
    entry_points:
      main:
        options:
          maintenance_tasks: {type: str, description: The full path of a file of tasks to run while the node is out of service.}
          maintenance_node: {type: str, description: The node's name in Kubernetes. By default it is the name of the current host.}
          maintenance_reason:
            type: str
            default: maintenance
            description: A name for the work. Only a run with the same reason resumes an unfinished node.
          maintenance_revision:
            type: str
            default: ""
            description: The version that the work leads to. A resumed node whose change was complete is changed again only if this differs.
          maintenance_drain:
            type: str
            default: all
            choices: [all, gpu]
            description: With `all`, every pod must leave the node. With `gpu`, only the pods that use a GPU must leave.
          maintenance_pause_clients:
            type: bool
            default: true
            description: Whether to stop the device plugin and the exporter on the node during the tasks.
          maintenance_reboot: {type: bool, default: false, description: Whether to reboot the node after the tasks.}
          maintenance_may_reboot:
            type: bool
            default: true
            description: Whether to reboot when one of your tasks registers `maintenance_change` with `reboot_required`.
          maintenance_probe: {type: bool, default: false, description: Whether the node must also run CUDA in a pod before it is uncordoned.}
          maintenance_undo_tasks: {type: str, default: "", description: The full path of a file of tasks to run when a changed node fails.}
          maintenance_fail_host:
            type: bool
            default: true
            description: Whether a failed node fails its host. If not, the entry point `finish` reports the failure.
          maintenance_settings: {type: dict, default: {}, description: "Values that override `gpufleet_*` variables, named without that prefix."}
          maintenance_order: {type: list, elements: str, default: [], description: The order in which the play's nodes are maintained.}
          maintenance_builtin:
            type: bool
            default: false
            version_added: 0.2.0
            description: Internal. The collection's playbooks set it for their own work.
      plan:
        short_description: Orders the nodes, lists what is at stake, and adds them as hosts
        description: Run it on `localhost` before `main`, with the same `maintenance_reason` and `maintenance_drain`.
        options:
          maintenance_nodes: {type: list, elements: str, description: The nodes to maintain. By default they are all the nodes in the run's scope.}
          maintenance_drain_all: {type: list, elements: str, description: "The nodes that all pods must leave, whatever `maintenance_drain` says."}
          maintenance_purpose: {type: str, description: Internal. The playbooks `accept` and `repair` set it.}
      finish:
        short_description: Lists the outcome of each node, and fails if one failed
        description: Run it on `localhost`, after `plan` and `main`.

  mig:
    variables: [pools.mig, pools.time_slicing, pools.owners, tenants, agent, upgrade_max_unavailable, rollout_timeout, *site]
    entry_points: {main: {}}

  node_agent:
    variables: [agent, images.agent, *pods, *site]
    entry_points: {main.yml: {}}

  node_driver:
    variables: [pools.driver, upgrade_os, upgrade_rollback]
    entry_points:
      change.yml:
        version_added: 0.2.0
        options:
          driver_plan: {type: dict, description: The result of the module `fleet_driver`.}
          maintenance_node: {type: str, description: The node. The role `maintenance` sets it.}
          node_driver_may_reboot: {type: bool, default: false, description: Whether the caller will reboot the node if the change needs it.}
      undo.yml:
        short_description: Puts the earlier driver and container runtime back
        description: It takes the same variables as `change.yml`.

  node_pools:
    variables: [pools.name, pools.selector, pools.labels, pools.taints, pools.take_over, pools.aks, aks, agent, rollout_timeout, *site]
    checked: [name, pools, aks, monitoring, images, kubeconfig, context, only_pools, only_nodes, agent, rollout_timeout]
    entry_points:
      main:
        options:
          node_pools_leave_failed: {type: bool, description: Whether to leave a failed AKS pool for a later step. The playbook `upgrade` sets it.}

  node_readings:
    variables: [agent, upgrade_rollback, *site]
    entry_points: {main: {}}

  node_setup:
    variables: [pools.kubelet_root, pools.runtime_class, agent, images.agent, *site]
    entry_points: {main.yml: {}}

  nvme_cache:
    variables: [pools.cache, tenants, aks, agent, rollout_timeout, *site]
    entry_points: {main: {}}

  placement:
    variables: [admission, admission_confirm, pools.taints, tenants, *site]
    checked: [admission, admission_confirm]
    entry_points: {main: {}}

  power:
    variables: [pools.power_limit_watts, agent, *site]
    entry_points: {main: {version_added: 0.2.0}}

  prometheus:
    variables: [monitoring.*, PROMETHEUS, tenants, aks, images.prometheus, images.alertmanager, report_dir, *pods, *site]
    entry_points: {main: {}}

  repair:
    variables:
      - [repair_confirm, repair_max_alike, reason, diagnose_bug_report, report_dir, aks]
      - [pools.acceptance, pools.expect, images.dcgm, images.nccl, verify_fail_on, *turn]
    entry_points:
      main: {version_added: 0.2.0}
      plan.yml: {short_description: "Writes each node's bundle, chooses its step, and orders the nodes"}
      arrivals.yml: {short_description: Waits for the AKS nodes that replace others}
      report.yml: {short_description: "Lists each node's outcome, and fails the play if one is not repaired"}

  tenants:
    variables: [tenants, quota_confirm, *site]
    checked: [tenants, quota_confirm]
    entry_points: {main: {}}

  verify:
    variables:
      - [VERIFY, only_namespaces, checks, waivers, report_dir, PROMETHEUS, pools.expect, monitoring, admission, tenants, aks, agent]
      - [images.load, images.probe, images.amd_probe, images.agent, *site]
    checked:
      - [report_dir, checks, waivers, prometheus_url, verify_save_evidence, verify_from_evidence, verify_probe, verify_amd_load]
      - [verify_fail_on, verify_settle, verify_probe_timeout, verify_nvml_timeout]
    entry_points:
      main:
        options:
          verify_excuse_held:
            type: bool
            version_added: 0.2.0
            description: Whether findings on a node with the annotation `gpufleet/hold` are reported without failing the play.
