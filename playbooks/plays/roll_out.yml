---
- name: Maintain each node
  hosts: "{{ hostvars.localhost.maintenance_plan.order | default([]) or '!all' }}"
  gather_facts: false
  # Under the other strategies, nodes that wait for a slot fill the forks, and the node that holds one starves.
  strategy: host_pinned
  roles:
    - role: gpufleet.cluster.maintenance
      maintenance_order: "{{ hostvars.localhost.maintenance_plan.order }}"
      # Ansible would end the playbook if all hosts failed, before the summary.
      maintenance_fail_host: false
