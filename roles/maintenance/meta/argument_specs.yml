---
# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.
argument_specs:
  main:
    short_description: Takes a node out of service, runs your tasks, checks it and gives it back
    description:
      - Runs your tasks on a node while it is out of service. The role cordons the node, waits for its jobs or evicts them,
        runs the tasks, checks the GPUs and uncordons the node. All runs share one limit on how many nodes are out at once,
        and the first failure stops the roll-out.
      - The playbook C(gpufleet.cluster.maintain) runs this role with no playbook of your own. See Maintenance (docs/maintenance.md).
      - 'Needs: A play whose hosts are the nodes, with C(strategy: host_pinned). Under other strategies, the nodes that wait
        for their turn take up every fork.'
      - 'Needs: Credentials (docs/access.md) that may cordon nodes and evict pods, and a fleet that the playbook C(site) has
        set up.'
      - 'Needs: C(gpufleet_name) and C(gpufleet_pools), for the whole fleet.'
      - 'Needs: A way to run tasks on the nodes: SSH for hosts of your inventory, and otherwise the node agent.'
      - 'Limit: By default no job is evicted: a busy node is skipped and listed. A PodDisruptionBudget is never overridden.'
      - 'Limit: A node that fails after its change has begun stays cordoned. Run the playbook again to resume.'
      - 'Limit: An interrupted change is run again from its start, so your tasks must be safe to repeat.'
      - 'Limit: The role cannot tell whether a node needs your tasks. A second run maintains every node again.'
      - The C(gpufleet_*) variables that the role uses are listed below, under C(variables).
    options:
      maintenance_tasks:
        type: str
        description: The full path of a file of tasks to run while the node is out of service.
      maintenance_node:
        type: str
        description: The node's name in Kubernetes. By default it is the name of the current host.
      maintenance_reason:
        type: str
        default: maintenance
        description: A name for the work. Only a run with the same reason resumes an unfinished node.
      maintenance_revision:
        type: str
        default: ''
        description: The version that the work leads to. A resumed node whose change was complete is changed again only if
          this differs.
      maintenance_drain:
        type: str
        default: all
        choices:
          - all
          - gpu
        description: With C(all), every pod must leave the node. With C(gpu), only the pods that use a GPU must leave.
      maintenance_pause_clients:
        type: bool
        default: true
        description: Whether to stop the device plugin and the exporter on the node during the tasks.
      maintenance_reboot:
        type: bool
        default: false
        description: Whether to reboot the node after the tasks.
      maintenance_may_reboot:
        type: bool
        default: true
        description: Whether to reboot when one of your tasks registers C(maintenance_change) with C(reboot_required).
      maintenance_probe:
        type: bool
        default: false
        description: Whether the node must also run CUDA in a pod before it is uncordoned.
      maintenance_undo_tasks:
        type: str
        default: ''
        description: The full path of a file of tasks to run when a changed node fails.
      maintenance_fail_host:
        type: bool
        default: true
        description: Whether a failed node fails its host. If not, the entry point C(finish) reports the failure.
      maintenance_settings:
        type: dict
        default: {}
        description: Values that override C(gpufleet_*) variables, named without that prefix.
      maintenance_order:
        type: list
        elements: str
        default: []
        description: The order in which the play's nodes are maintained.
      maintenance_builtin:
        type: bool
        default: false
        version_added: 0.2.0
        description: Internal. The collection's playbooks set it for their own work.
    examples: |
      # inventory/group_vars/all.yml
      gpufleet_name: prod
      gpufleet_pools:
        - name: training
          selector: {rack: r12}
      ---
      # firmware.yml
      - name: Order the nodes
        hosts: localhost
        gather_facts: false
        tasks:
          - name: Order the nodes, and add them as hosts
            ansible.builtin.import_role:
              name: gpufleet.cluster.maintenance
              tasks_from: plan
            vars:
              maintenance_reason: firmware

      - name: Maintain each node
        hosts: "{{ hostvars.localhost.maintenance_plan.order | default([]) }}"
        gather_facts: false
        strategy: host_pinned
        roles:
          - role: gpufleet.cluster.maintenance
            maintenance_reason: firmware
            maintenance_tasks: "{{ playbook_dir }}/firmware_tasks.yml"
            maintenance_order: "{{ hostvars.localhost.maintenance_plan.order }}"
            maintenance_fail_host: false

      - name: Summarise the results
        hosts: localhost
        gather_facts: false
        tasks:
          - name: List each node's outcome, and fail if one failed
            ansible.builtin.import_role:
              name: gpufleet.cluster.maintenance
              tasks_from: finish
      ---
      # firmware_tasks.yml
      - name: Update the firmware
        ansible.builtin.command: /opt/vendor/update-firmware
        become: true
        changed_when: true
  plan:
    short_description: Orders the nodes, lists what is at stake, and adds them as hosts
    description: Run it on C(localhost) before C(main), with the same C(maintenance_reason) and C(maintenance_drain).
    options:
      maintenance_nodes:
        type: list
        elements: str
        description: The nodes to maintain. By default they are all the nodes in the run's scope.
      maintenance_drain_all:
        type: list
        elements: str
        description: The nodes that all pods must leave, whatever C(maintenance_drain) says.
      maintenance_purpose:
        type: str
        description: Internal. The playbooks C(accept) and C(repair) set it.
  finish:
    short_description: Lists the outcome of each node, and fails if one failed
    description: Run it on C(localhost), after C(plan) and C(main).
    options: {}
  variables:
    short_description: The inventory variables that the role uses
    description: This is a list for reference, and not a file of tasks. Set the variables in C(group_vars/all), or with C(-e).
      The collection checks them itself, before it changes anything.
    options:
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
      gpufleet_images:
        type: dict
        description: The container images to use. See its keys (docs/variables.md).
        options:
          load:
            type: raw
            description: 'Runs the probe''s (docs/verify.md) CUDA load. It needs C(python3), 3.9 or later, and glibc: Alpine
              will not do.'
            default: docker.io/library/python:3.13.15-slim-bookworm
      gpufleet_name:
        type: raw
        description: The fleet's name. A cluster that records another name is refused. It is required in a fleet's description.
      gpufleet_pools:
        type: raw
        description: A list of pools (docs/variables.md). It is required in a fleet's description.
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
      gpufleet_upgrade_probe:
        type: raw
        description: Run CUDA on a node after a change of its driver, runtime or OS.
        default: 'true'
      gpufleet_upgrade_measure:
        type: raw
        description: With C(gpufleet_upgrade_probe), also compare the GPUs' speed (docs/acceptance.md).
        default: 'true'
