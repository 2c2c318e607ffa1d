---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml
  vars:
    plan_playbook: site

- name: Converge the fleet, and verify it
  hosts: localhost
  gather_facts: false
  # Imported, the agent's role would run once more as the others' dependency.
  roles:
    - {role: gpufleet.cluster.node_pools, tags: [node_pools]}
    - {role: gpufleet.cluster.gpu_operator, tags: [gpu_operator]}
    - {role: gpufleet.cluster.node_agent, tags: [node_agent]}
  # The first task has checked every variable. Ansible's validation of each role would be a third of the output.
  tasks:
    - name: Read the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.node_readings
        allow_duplicates: false
        rolespec_validate: false
      tags: [node_readings]

    - name: Install the driver
      ansible.builtin.import_role:
        name: gpufleet.cluster.driver
        allow_duplicates: false
        rolespec_validate: false
      tags: [driver]

    - name: Set up MIG and time slicing
      ansible.builtin.import_role:
        name: gpufleet.cluster.mig
        allow_duplicates: false
        rolespec_validate: false
      tags: [mig]

    - name: Set the power limit
      ansible.builtin.import_role:
        name: gpufleet.cluster.power
        allow_duplicates: false
        rolespec_validate: false
      tags: [power]

    - name: Set up the NVMe cache
      ansible.builtin.import_role:
        name: gpufleet.cluster.nvme_cache
        allow_duplicates: false
        rolespec_validate: false
      tags: [nvme_cache]

    - name: Run the device plugin
      ansible.builtin.import_role:
        name: gpufleet.cluster.device_plugin
        allow_duplicates: false
        rolespec_validate: false
      tags: [device_plugin]

    - name: Run the exporter
      ansible.builtin.import_role:
        name: gpufleet.cluster.exporter
        allow_duplicates: false
        rolespec_validate: false
      tags: [exporter]

    - name: Set up Prometheus
      ansible.builtin.import_role:
        name: gpufleet.cluster.prometheus
        allow_duplicates: false
        rolespec_validate: false
      tags: [prometheus]

    - name: Set up Grafana
      ansible.builtin.import_role:
        name: gpufleet.cluster.grafana
        allow_duplicates: false
        rolespec_validate: false
      tags: [grafana]

    - name: Apply the placement rules
      ansible.builtin.import_role:
        name: gpufleet.cluster.placement
        allow_duplicates: false
        rolespec_validate: false
      tags: [placement]

    - name: Set up the tenants
      ansible.builtin.import_role:
        name: gpufleet.cluster.tenants
        allow_duplicates: false
        rolespec_validate: false
      tags: [tenants]

    - name: Verify the fleet
      ansible.builtin.import_role:
        name: gpufleet.cluster.verify
        allow_duplicates: false
        rolespec_validate: false
      tags: [verify]

    - name: End with the plan
      ansible.builtin.import_tasks: tasks/show_plan.yml
