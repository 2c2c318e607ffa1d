---
- name: Run the agent on each pool
  gpufleet.cluster.manifests:
    scope: gpufleet.node-agent
    pools: "{{ fleet_plan.pool_names }}"
    definitions: "{{ lookup('ansible.builtin.template', 'agent.yml.j2') }}"
    wait_timeout: "{{ fleet_plan.rollout_timeout }}"
