---
# A host that was unreachable makes Ansible exit with 4. The summary has passed, so each of these has left the cluster.
- name: Forget the nodes that left the cluster
  hosts: "{{ ['localhost'] + hostvars.localhost.maintenance_finished.outcomes | default({}) | list }}"
  gather_facts: false
  tasks:
    - name: Clear the errors of those hosts
      ansible.builtin.meta: clear_host_errors

    - name: End with the plan
      ansible.builtin.import_tasks: ../tasks/show_plan.yml
