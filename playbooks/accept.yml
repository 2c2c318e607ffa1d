---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Order the nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Order the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.maintenance
        tasks_from: plan
      vars:
        maintenance_builtin: true
        maintenance_purpose: acceptance
        maintenance_drain: gpu

- name: Test each node
  ansible.builtin.import_playbook: plays/accept_nodes.yml
  vars:
    accept_nodes: "{{ hostvars.localhost.maintenance_plan.order | default([]) }}"

- name: Find the nodes that were tested before their peers
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Review the speeds
      ansible.builtin.import_role:
        name: gpufleet.cluster.acceptance
        tasks_from: review

- name: Test the slow nodes again
  ansible.builtin.import_playbook: plays/accept_nodes.yml
  vars:
    accept_nodes: "{{ hostvars.localhost.acceptance_review.suspects | default([]) }}"

- name: Summarise the results
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: gpufleet.cluster.acceptance
        tasks_from: report
