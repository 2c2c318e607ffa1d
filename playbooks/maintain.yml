---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml
  vars:
    plan_playbook: maintain
    plan_tasks: "{{ maintenance_tasks | default('') }}"

- name: Order the nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Require a task file or a reboot
      ansible.builtin.fail:
        msg: Say what to do on each node, with -e maintenance_tasks=/full/path/tasks.yml or -e maintenance_reboot=true.
      when: maintenance_tasks is undefined and not maintenance_reboot | default(false) | bool

    - name: Check that the task file exists
      ansible.builtin.fail:
        msg: There is no file {{ maintenance_tasks }}. Give its full path.
      when: maintenance_tasks is defined and not (maintenance_tasks is abs and maintenance_tasks is file)

    - name: Check that the undo task file exists
      ansible.builtin.fail:
        msg: There is no file {{ maintenance_undo_tasks }}. Give its full path.
      when:
        - maintenance_undo_tasks | default('') | length > 0
        - not (maintenance_undo_tasks is abs and maintenance_undo_tasks is file)

    - name: Parse both task files
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: prepare

    - name: Order the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: plan

- name: Maintain each node
  ansible.builtin.import_playbook: plays/roll_out.yml

- name: Summarise the results
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List each node's outcome
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: finish

- name: Forget the nodes that left the cluster
  ansible.builtin.import_playbook: plays/forget_gone.yml
