---
- name: Maintain each node
  # Ansible ends the playbook, before the summary, once all hosts of a play are unreachable. localhost never is.
  hosts: "{{ hostvars.localhost.maintenance_plan.order | default([]) + ['localhost'] }}"
  gather_facts: false
  # Under the other strategies, nodes that wait for a slot fill the forks, and the node that holds one starves.
  strategy: host_pinned
  pre_tasks:
    - name: Leave out localhost
      ansible.builtin.meta: end_host
      when: inventory_hostname not in hostvars.localhost.maintenance_plan.order | default([])
      tags: [always]
  roles:
    - role: gpufleet.cluster.maintenance
      maintenance_order: "{{ hostvars.localhost.maintenance_plan.order }}"
      # The summary reports a failure, and ends the playbook.
      maintenance_fail_host: false
