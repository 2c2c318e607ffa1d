---
- name: Make the admin's password, once
  gpufleet.cluster.generated_secret:
    name: grafana-admin
    namespace: gpufleet-monitoring
  when: fleet_plan.monitoring.stack == 'bundled'

- name: Make the dashboards
  gpufleet.cluster.fleet_monitoring:
    part: grafana
    monitoring: "{{ fleet_plan.monitoring }}"
  register: grafana_made

- name: Run the bundled Grafana, or provide the dashboards to an existing one
  gpufleet.cluster.manifests:
    scope: gpufleet.grafana
    definitions:
      - "{{ grafana_made.definitions }}"
      - "{{ query('ansible.builtin.template', 'grafana.yml.j2') if fleet_plan.monitoring.stack == 'bundled' else [] }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
