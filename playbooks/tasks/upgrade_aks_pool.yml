---
- name: "Upgrade the pool {{ upgrade_pool }}"
  gpufleet.cluster.fleet_aks:
    step: upgrade
    pool: "{{ upgrade_pool }}"
    started: "{{ upgrade_aks.started }}"
  register: upgrade_aks_pool

- name: Note the outcome
  ansible.builtin.set_fact:
    upgrade_aks_pools: "{{ upgrade_aks_pools | default({}) | combine({upgrade_pool: upgrade_aks_pool.upgrade}) }}"

- name: Publish the outcome as a job artifact
  ansible.builtin.set_stats:
    data:
      gpufleet_node_images: "{{ upgrade_aks_pools }}"
    aggregate: false

- name: Show the image and the driver, before and after
  ansible.builtin.debug:
    msg: "{{ upgrade_aks_pool.upgrade.line }}"
  failed_when: upgrade_aks_pool.upgrade.outcome in ['failed', 'stopped']

# The playbook's own verdict follows the last pool.
- name: Verify this pool before the next one
  when: upgrade_aks_pool is changed and upgrade_pool != upgrade_aks.pools | last
  block:
    - name: "Verify the pool {{ upgrade_pool }}"
      gpufleet.cluster.verify:
        settings: {only_pools: "{{ upgrade_pool }}"}
      register: upgrade_aks_verdict

    - name: Stop if the pool fails verification
      ansible.builtin.fail:
        msg: "No further pool was upgraded. {{ upgrade_aks_verdict.verdict }}"
      when: not upgrade_aks_verdict.acceptable
