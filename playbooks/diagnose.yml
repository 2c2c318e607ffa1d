---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Diagnose the nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take the support bundles
      gpufleet.cluster.diagnose:
      register: diagnose_result

    - name: Show the bundles
      gpufleet.cluster.show_result:
        lines: ["{{ diagnose_result.table }}"]

    - name: Publish the summary as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_diagnose: "{{ diagnose_result.summary }}"
        aggregate: false
