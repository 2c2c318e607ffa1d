---
- name: Compare the first nodes' speeds with those tested later
  gpufleet.cluster.fleet_acceptance:
    step: review
    turns: "{{ acceptance_turns }}"
  register: acceptance_review
