---
- name: Make the scrape jobs and the rules
  gpufleet.cluster.fleet_monitoring:
    part: prometheus
    monitoring: "{{ fleet_plan.monitoring }}"
  register: prometheus_made

- name: Show Prometheus's capacity
  ansible.builtin.debug:
    msg: >-
      The fleet may have {{ fleet_plan.monitoring.series }} series.
      Prometheus's retention is {{ '%g' | format(fleet_plan.monitoring.retention / 86400) }} days,
      and its storage has room for about {{ fleet_plan.monitoring.days }} days.
  when: fleet_plan.monitoring.stack == 'bundled'

- name: Run the bundled Prometheus, or configure an existing one
  gpufleet.cluster.manifests:
    scope: gpufleet.prometheus
    definitions:
      - "{{ prometheus_made.definitions }}"
      - "{{ query('ansible.builtin.template', *prometheus_templates) if prometheus_is_bundled else [] }}"
    prune_kinds: [monitoring.coreos.com/v1/PodMonitor, monitoring.coreos.com/v1/PrometheusRule, azmonitoring.coreos.com/v1/PodMonitor]
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
  vars:
    prometheus_templates: [access.yml.j2, prometheus.yml.j2, alertmanager.yml.j2]
    prometheus_is_bundled: "{{ fleet_plan.monitoring.stack == 'bundled' }}"
