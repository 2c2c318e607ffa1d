---
- name: "Take a slot for {{ maintenance_in_title }}"
  gpufleet.cluster.node_maintenance:
    state: claimed
    after: "{{ maintenance_previous }}"
    fail_at_exit: true
  register: maintenance_claimed

# `until` would keep the old list of the play's hosts, and so miss one that has become unreachable.
- name: Keep waiting for a slot
  ansible.builtin.include_tasks: claim.yml
  when: maintenance_claimed.outcome == 'waiting'
