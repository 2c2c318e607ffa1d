---
- name: Make the admin's password, once
  gpufleet.cluster.generated_secret:
    name: grafana-admin
    namespace: gpufleet-monitoring
  when: fleet_plan.monitoring.stack == 'bundled'

- name: Run Grafana
  gpufleet.cluster.manifests:
    scope: gpufleet.grafana
    definitions: "{{ query('ansible.builtin.template', 'grafana.yml.j2') if fleet_plan.monitoring.stack == 'bundled' else [] }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
