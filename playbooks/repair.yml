---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Find out what each node needs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Plan the repairs
      ansible.builtin.import_role:
        name: gpufleet.cluster.repair
        tasks_from: plan

- name: Repair and test each node
  hosts: "{{ hostvars.localhost.maintenance_plan.order | default([]) }}"
  gather_facts: false
  # Under the other strategies, nodes that wait for a slot fill the forks, and the node that holds one starves.
  strategy: host_pinned
  roles:
    - role: gpufleet.cluster.repair

- name: Wait for the nodes that replace others
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Wait for the new nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.repair
        tasks_from: arrivals

- name: Test the new nodes
  ansible.builtin.import_playbook: plays/accept_nodes.yml
  vars:
    accept_nodes: "{{ hostvars.localhost.repair_arrivals.nodes | default([]) }}"

- name: Summarise the results
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: gpufleet.cluster.repair
        tasks_from: report
