---
- name: Refuse --limit  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: --limit would skip the tasks that run on the controller. Use -e gpufleet_only_nodes=NODE,NODE or -e gpufleet_only_pools=POOL.
  run_once: true
  when: ansible_limit is defined
