---
# With --limit NODE, Ansible skips a play on localhost and reports success.
- name: Refuse --limit
  hosts: "{{ 'all:localhost' if ansible_limit is defined else 'localhost' }}"
  gather_facts: false
  tags: [always]
  tasks:
    - name: Refuse --limit  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: --limit would skip the tasks that run on the controller. Use -e gpufleet_only_nodes=NODE,NODE or -e gpufleet_only_pools=POOL.
      run_once: true
      when: ansible_limit is defined
