---
- name: Put the earlier driver back
  ansible.builtin.import_role:
    name: gpufleet.cluster.node_driver
    tasks_from: undo
    public: false
