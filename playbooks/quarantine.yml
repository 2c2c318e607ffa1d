---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Quarantine the nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Cordon the nodes, and collect their support bundles
      gpufleet.cluster.quarantine:
        # For a playbook that imports this one. These win even over extra variables.
        settings: "{{ quarantine_settings | default({}) }}"
      register: quarantine_result

    - name: Show each node
      gpufleet.cluster.show_result:
        lines: "{{ quarantine_result.nodes.values() | map(attribute='line') + [quarantine_next] }}"
      vars:
        quarantine_next: Next, run the playbook repair with the same gpufleet_only_nodes. It resets or reboots the node, or names the part to replace.

    - name: Publish the summary as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_quarantine: "{{ quarantine_result.nodes }}"
        aggregate: false
