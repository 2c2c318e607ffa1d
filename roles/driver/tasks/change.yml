---
- name: Change the driver's set-up
  ansible.builtin.import_role:
    name: gpufleet.cluster.node_driver
    tasks_from: change
    public: false
