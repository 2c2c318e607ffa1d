---
- name: Read each node's kubelet root and runtime
  gpufleet.cluster.node_setup:
    pools: "{{ fleet_plan.pools }}"
    agent: "{{ fleet_plan.agent }}"
  register: node_setup_found

- name: Give the NVIDIA runtime a RuntimeClass
  gpufleet.cluster.manifests:
    scope: gpufleet.runtime-class
    prune: false
    definitions: "{{ lookup('ansible.builtin.template', 'runtime-class.yml.j2') }}"
  when: node_setup_found.missing_handlers | length > 0
