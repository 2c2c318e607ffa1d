---
- name: Check the description against the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Dry-run the pods and the node labels
  gpufleet.cluster.preflight:
    pools: "{{ fleet_plan.pools if 'node_pools' in fleet_roles_that_run else [] }}"
    definitions: "{{ lookup('ansible.builtin.template', 'pods.yml.j2') }}"
  register: fleet_preflight
  tags: [preflight]

- name: Record the fleet, and prepare its namespaces
  gpufleet.cluster.manifests:
    scope: gpufleet.record
    prune: false
    definitions: "{{ lookup('ansible.builtin.template', 'record.yml.j2') }}"

- name: Dry-run the pods that needed their namespace
  gpufleet.cluster.preflight:
    pools: []
    definitions: "{{ lookup('ansible.builtin.template', 'pods.yml.j2') }}"
    prepared: true
  when:
    - fleet_preflight.untried | default([]) | length > 0
    - not ansible_check_mode
  tags: [preflight]
