---
- name: Apply the label changes that stop a DaemonSet's pod
  gpufleet.cluster.fleet_marks:
    pools: "{{ fleet_plan.pools }}"
  register: upgrade_labels

- name: Show the pods that are stopped, and the nodes that still wait
  ansible.builtin.debug:
    msg: "{{ upgrade_labels.lines }}"
  when: upgrade_labels.lines | length > 0
