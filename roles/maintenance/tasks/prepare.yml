---
- name: Parse the tasks, and those that undo them
  gpufleet.cluster.maintenance_tasks_info:
    files: ["{{ maintenance_tasks | default('') }}", "{{ maintenance_undo_tasks }}"]

# Ansible reaches localhost by SSH once an inventory lists it with no connection.
- name: Let the tasks delegate to the controller
  ansible.builtin.set_fact:
    ansible_connection: local
    ansible_python_interpreter: "{{ hostvars.localhost.ansible_python_interpreter | default(ansible_playbook_python) }}"
  delegate_to: localhost
  delegate_facts: true
  when:
    - hostvars.localhost.ansible_connection is undefined
    - hostvars.localhost.ansible_host | default('localhost') in ['localhost', '127.0.0.1']
