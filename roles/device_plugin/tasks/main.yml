---
- name: Store the expectations for new nodes' self-tests
  gpufleet.cluster.fleet_gate:
    pools: "{{ fleet_plan.pools }}"
    state: configured

- name: Run the device plugin on each pool
  gpufleet.cluster.manifests:
    scope: gpufleet.device-plugin
    pools: "{{ fleet_plan.pool_names }}"
    definitions: "{{ lookup('ansible.builtin.template', 'device-plugin.yml.j2') }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"

- name: Replace outdated plugin pods
  gpufleet.cluster.device_plugin_pods:
    pools: "{{ fleet_plan.pools }}"
    max_unavailable: "{{ fleet_plan.upgrade.max_unavailable }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"

- name: Wait for the self-tests, and admit the nodes that have a waiver
  gpufleet.cluster.fleet_gate:
    pools: "{{ fleet_plan.pools }}"
    state: tested
