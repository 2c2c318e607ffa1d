---
# Only check mode imports this, in place of refuse_limit.yml, so that a real run has no task for it.
- name: Start the plan
  hosts: "{{ 'all:localhost' if ansible_limit is defined else 'localhost' }}"
  gather_facts: false
  tags: [always]
  tasks:
    - name: Remove the last plan, and start a new one  # noqa: run-once[task]
      gpufleet.cluster.plan_report:
        state: started
        playbook: "{{ plan_playbook }}"
        maintenance_tasks: "{{ plan_tasks | default(omit) }}"
      run_once: true

- name: Check how the playbook was called
  ansible.builtin.import_playbook: refuse_limit.yml
