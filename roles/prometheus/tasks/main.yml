---
- name: Run Prometheus
  gpufleet.cluster.manifests:
    scope: gpufleet.prometheus
    definitions: "{{ query('ansible.builtin.template', 'access.yml.j2', 'prometheus.yml.j2') if fleet_plan.monitoring.stack == 'bundled' else [] }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
