---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml
  vars:
    plan_playbook: site

- name: Converge the fleet, and verify it
  hosts: localhost
  gather_facts: false
  roles:
    - {role: gpufleet.cluster.node_pools, tags: [node_pools]}
    - {role: gpufleet.cluster.gpu_operator, tags: [gpu_operator]}
    - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
    - {role: gpufleet.cluster.node_readings, tags: [node_readings]}
    - {role: gpufleet.cluster.driver, tags: [driver]}
    - {role: gpufleet.cluster.mig, tags: [mig]}
    - {role: gpufleet.cluster.power, tags: [power]}
    - {role: gpufleet.cluster.nvme_cache, tags: [nvme_cache]}
    - {role: gpufleet.cluster.device_plugin, tags: [device_plugin]}
    - {role: gpufleet.cluster.exporter, tags: [exporter]}
    - {role: gpufleet.cluster.prometheus, tags: [prometheus]}
    - {role: gpufleet.cluster.grafana, tags: [grafana]}
    - {role: gpufleet.cluster.placement, tags: [placement]}
    - {role: gpufleet.cluster.tenants, tags: [tenants]}
    - {role: gpufleet.cluster.verify, tags: [verify]}
  post_tasks:
    - name: End with the plan
      ansible.builtin.import_tasks: tasks/show_plan.yml
