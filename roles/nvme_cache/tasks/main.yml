---
- name: Install Azure Container Storage where a pool asks for it
  gpufleet.cluster.fleet_aks:
    step: storage
  when: fleet_plan.aks

- name: Give each node its cache
  gpufleet.cluster.fleet_cache:
    pools: "{{ fleet_plan.pools }}"
  register: nvme_cache_made

- name: List the disks
  ansible.builtin.debug:
    msg: "{{ nvme_cache_made.lines }}"
  when: nvme_cache_made.lines | length > 0

# Only now, so that no agent formats a disk before the plan was judged.
- name: Create the volume claims, and store the cache settings for new nodes
  gpufleet.cluster.manifests:
    scope: gpufleet.nvme-cache
    pools: "{{ fleet_plan.pool_names }}"
    prune: "{{ fleet_plan.only_nodes | length == 0 }}"
    definitions: "{{ lookup('ansible.builtin.template', 'cache.yml.j2') }}"
