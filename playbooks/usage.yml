---
- name: Check how the playbook was called
  ansible.builtin.import_playbook: plays/refuse_limit.yml

- name: Report GPU-hours
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Add up the GPU-hours
      gpufleet.cluster.usage_info:
      register: usage_result

    - name: Show the table
      gpufleet.cluster.show_result:
        lines: ["{{ usage_result.table }}", "Report: {{ usage_result.summary.page }}"]

    - name: Publish the summary as a job artifact
      ansible.builtin.set_stats:
        data:
          gpufleet_usage: "{{ usage_result.summary }}"
        aggregate: false
