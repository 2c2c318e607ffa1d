---
# What configure.yml makes in AWX. The keys are those of the awx.awx modules.
awx_project: gpufleet project
awx_inventory: gpufleet
awx_inventory_source: {name: gpufleet inventory, source_path: inventory}
awx_environment: gpufleet

awx_credential_types:
  - name: gpufleet kubeconfig
    description: A kubeconfig that names no other file
    inputs:
      fields:
        - {id: kubeconfig, label: Kubeconfig, type: string, secret: true, multiline: true}
        - {id: context, label: Context, type: string, help_text: Without it the current context is used.}
      required: [kubeconfig]
    # An inventory update gets no extra variables, so these go into the environment.
    injectors:
      file:
        template: !unsafe "{{ kubeconfig }}"
      env:
        K8S_AUTH_KUBECONFIG: !unsafe "{{ tower.filename }}"
        K8S_AUTH_CONTEXT: !unsafe "{{ context }}"

  - name: gpufleet Prometheus
    description: A store of metrics that the job reaches by its URL
    inputs:
      fields:
        - {id: url, label: URL, type: string}
        - {id: token, label: Bearer token, type: string, secret: true}
        - {id: headers, label: Headers, type: string, secret: true, help_text: "Like X-Scope-OrgID=ml, with commas between the pairs."}
        - {id: ca_cert, label: Certificate authority, type: string, multiline: true}
      required: [url]
    injectors:
      file:
        template: !unsafe "{{ ca_cert }}"
      extra_vars:
        gpufleet_prometheus_url: !unsafe "{{ url }}"
        gpufleet_prometheus_token: !unsafe "{{ token }}"
        gpufleet_prometheus_headers: !unsafe "{{ headers }}"
        gpufleet_prometheus_ca_cert: !unsafe "{{ tower.filename if ca_cert else '' }}"

# No question has a default, since AWX would put it above the inventory's value.
awx_questions:
  - &pools
    variable: gpufleet_only_pools
    question_name: Only these pools
    question_description: Names, with commas between them.
    type: text
    required: false
    # AWX then drops the empty default that its survey editor adds. An empty limit would be refused.
    min: 1
  - &nodes
    variable: gpufleet_only_nodes
    question_name: Only these nodes
    question_description: Names, with commas between them.
    type: text
    required: false
    min: 1
  - &namespaces
    variable: gpufleet_only_namespaces
    question_name: Report only on these namespaces
    question_description: Names, with commas between them. The report then names no other team's pods.
    type: text
    required: false
    min: 1
  - &named_nodes
    variable: gpufleet_only_nodes
    question_name: The nodes
    question_description: With commas between them.
    type: text
    required: true
    min: 1
  - &probe
    variable: gpufleet_verify_probe
    question_name: Probe pods
    question_description: One for each idle pool, one for each node with a free device, or none.
    type: multiplechoice
    choices: [pool, node, none]
    required: false
  - &fail_on
    variable: gpufleet_verify_fail_on
    question_name: The mildest status that fails the job
    type: multiplechoice
    choices: [warn, unknown, fail, never]
    required: false
  - &max_unavailable
    variable: gpufleet_upgrade_max_unavailable
    question_name: The most nodes out of service
    type: multiplechoice
    # Each node in the window takes one of the template's forks.
    choices: ["1", "2", "3", "5", "10", "20"]
    required: false
  - &wait_for_jobs
    variable: gpufleet_upgrade_wait_for_jobs
    question_name: How long a node waits for its jobs
    question_description: Like 90s or 12h.
    type: text
    required: false
  - &evict
    variable: gpufleet_upgrade_evict
    question_name: Evict the jobs that remain
    question_description: If not, a busy node is skipped.
    type: multiplechoice
    choices: ["false", "true"]
    required: false
  - &stop_after
    variable: gpufleet_upgrade_stop_after
    question_name: Start no further node after
    question_description: Like 4h, from the start of the roll-out.
    type: text
    required: false
  - &os
    variable: gpufleet_upgrade_os
    question_name: Also upgrade the OS and the kernel
    type: multiplechoice
    choices: ["false", "true"]
    required: false
  - &reason
    variable: gpufleet_reason
    question_name: The reason
    question_description: Like XID 119, ticket 4711. It is kept on the node, and goes into the vendor's ticket.
    type: text
    required: false
    max: 500
  - &repair_confirm
    variable: gpufleet_repair_confirm
    question_name: Delete these AKS machines if no milder step is left
    question_description: The nodes' names again, with commas between them. Their local disks are lost.
    type: text
    required: false

awx_job_templates:
  - name: gpufleet site
    description: Converge everything that needs no eviction or reboot, then verify
    playbook: playbooks/site.yml
    survey: &site_survey
      - *pools
      - *nodes
      - *probe
      - variable: gpufleet_admission_confirm
        question_name: Switch placement to deny although running workloads break a rule
        type: multiplechoice
        choices: ["false", "true"]
        required: false

  - name: gpufleet verify
    description: Judge the fleet
    playbook: playbooks/verify.yml
    survey: [*pools, *nodes, *namespaces, *probe, *fail_on]

  - name: gpufleet upgrade
    description: Roll out drivers, node images, and changes to busy nodes
    playbook: playbooks/upgrade.yml
    forks: 20
    survey: &upgrade_survey [*pools, *nodes, *max_unavailable, *wait_for_jobs, *evict, *stop_after, *os]

  - name: gpufleet accept
    description: Test the GPUs under load. A node that fails stays cordoned
    playbook: playbooks/accept.yml
    forks: 20
    survey: [*pools, *nodes, *max_unavailable, *wait_for_jobs, *evict, *stop_after]

  - name: gpufleet reboot
    description: Drain, reboot and check the named nodes
    playbook: playbooks/maintain.yml
    forks: 20
    extra_vars: {maintenance_reboot: true, maintenance_reason: reboot}
    survey:
      - *named_nodes
      - *max_unavailable
      - *wait_for_jobs
      - *evict

  - name: gpufleet diagnose
    description: Write the vendor's ticket for the named nodes. It only reads
    playbook: playbooks/diagnose.yml
    survey: [*named_nodes]

  - name: gpufleet quarantine
    description: Close the named nodes until they pass their test. Their jobs stay
    playbook: playbooks/quarantine.yml
    survey: [*named_nodes, *reason]

  - name: gpufleet repair
    description: Reset, reboot or replace the named nodes, and test them
    playbook: playbooks/repair.yml
    forks: 20
    survey: &repair_survey [*named_nodes, *reason, *evict, *repair_confirm]

  - name: gpufleet usage
    description: Report GPU-hours
    playbook: playbooks/usage.yml
    survey:
      - *pools
      - *namespaces
      - {variable: gpufleet_usage_window, question_name: Window, question_description: Like 24h or 30d., type: text, required: false}
      - {variable: gpufleet_usage_end, question_name: End of the window, question_description: Like 2027-01-01., type: text, required: false}
      - {variable: gpufleet_usage_by, question_name: Rows, type: multiplechoice, choices: [namespace, workload, pod, pool, node], required: false}

  - name: gpufleet teardown
    description: List what the collection made, or with the job type Run remove it. Choose an administrator's credential
    playbook: playbooks/teardown.yml
    # With no answers, a run removes the whole fleet.
    job_type: check
    ask_credential_on_launch: true
    survey:
      - *pools
      - variable: gpufleet_teardown_confirm
        question_name: Also destroy
        question_description: The pools that lose their AKS pool, MIG layout and cache, and prometheus for its volume. Commas between them.
        type: text
        required: false

# Git is read once, before the check, so that a push during the wait for approval is not applied unseen.
awx_workflows:
  - name: gpufleet site with approval
    description: Check, approve, apply and verify
    survey: *site_survey
    nodes:
      - {identifier: pull, unified_job_template: gpufleet project, success_nodes: [read]}
      - {identifier: read, unified_job_template: gpufleet inventory, success_nodes: [check]}
      - {identifier: check, unified_job_template: gpufleet site, job_type: check, success_nodes: [approve]}
      - identifier: approve
        approval_node: {name: Apply the changes, description: The job before this one ends with the plan., timeout: 86400}
        success_nodes: [apply]
      - {identifier: apply, unified_job_template: gpufleet site, success_nodes: [verify]}
      - {identifier: verify, unified_job_template: gpufleet verify}

  - name: gpufleet upgrade with approval
    description: Check, approve, roll out and verify
    survey: *upgrade_survey
    nodes:
      - {identifier: pull, unified_job_template: gpufleet project, success_nodes: [read]}
      - {identifier: read, unified_job_template: gpufleet inventory, success_nodes: [check]}
      - {identifier: check, unified_job_template: gpufleet upgrade, job_type: check, success_nodes: [approve]}
      - identifier: approve
        approval_node: {name: Start the roll-out, description: The job before this one ends with the plan., timeout: 86400}
        success_nodes: [apply]
      - {identifier: apply, unified_job_template: gpufleet upgrade, success_nodes: [verify]}
      - {identifier: verify, unified_job_template: gpufleet verify}

  - name: gpufleet quarantine, approve, repair
    description: Close the nodes at once, check the repair, approve it and take it
    survey: *repair_survey
    nodes:
      # First, so that the cordon waits for no sync.
      - {identifier: quarantine, unified_job_template: gpufleet quarantine, success_nodes: [pull]}
      - {identifier: pull, unified_job_template: gpufleet project, success_nodes: [read]}
      - {identifier: read, unified_job_template: gpufleet inventory, success_nodes: [check]}
      - {identifier: check, unified_job_template: gpufleet repair, job_type: check, success_nodes: [approve]}
      - identifier: approve
        approval_node: {name: Start the repair, description: The job before this one shows each node's step and the pods at stake., timeout: 86400}
        success_nodes: [apply]
      - {identifier: apply, unified_job_template: gpufleet repair}

awx_schedules:
  - name: gpufleet nightly verification
    unified_job_template: gpufleet verify
    rrule: DTSTART:20260101T030000Z RRULE:FREQ=DAILY;INTERVAL=1

  - name: gpufleet weekly acceptance of idle nodes
    unified_job_template: gpufleet accept
    rrule: DTSTART:20260104T040000Z RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=SU
    # Answers to the survey, which win over the inventory.
    extra_data:
      gpufleet_upgrade_evict: "false"
      gpufleet_upgrade_wait_for_jobs: "0"
      gpufleet_upgrade_stop_after: 4h
