---
- name: Run the exporter on each pool
  gpufleet.cluster.manifests:
    scope: gpufleet.exporter
    pools: "{{ fleet_plan.pool_names }}"
    definitions: "{{ lookup('ansible.builtin.template', 'exporter.yml.j2') }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
