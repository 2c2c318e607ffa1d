---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml
  vars:
    plan_playbook: teardown

- name: Remove what the collection made
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the fleet, or the named pools
      gpufleet.cluster.teardown:
      register: teardown_result

    - name: List what is removed, and what is kept
      ansible.builtin.debug:
        msg:
          removed: "{{ teardown_result.removed }}"
          kept: "{{ teardown_result.kept }}"

    - name: Publish the lists as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_teardown:
            removed: "{{ teardown_result.removed }}"
            kept: "{{ teardown_result.kept }}"
        aggregate: false

    - name: End with the plan
      ansible.builtin.import_tasks: tasks/show_plan.yml
