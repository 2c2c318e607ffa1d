---
- name: Check the description against the cluster
  gpufleet.cluster.fleet_info:
  register: fleet_plan

- name: Record the fleet
  gpufleet.cluster.manifests:
    scope: gpufleet.record
    prune: false
    definitions: "{{ lookup('ansible.builtin.template', 'record.yml.j2') }}"
