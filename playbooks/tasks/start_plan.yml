---
# Only check mode imports this, in place of refuse_limit.yml, so that a real run has no task for it.
- name: Remove the last plan, and start a new one  # noqa: run-once[task]
  gpufleet.cluster.plan_report:
    state: started
    playbook: "{{ plan_playbook }}"
    maintenance_tasks: "{{ plan_tasks | default(omit) }}"
  run_once: true

- name: Refuse --limit
  ansible.builtin.import_tasks: refuse_limit.yml
