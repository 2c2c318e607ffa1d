---
- name: Leave a kept lab without jobs
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Remove the sample jobs and their namespaces
      ansible.builtin.command: "{{ kubectl }} delete --ignore-not-found --filename {{ checkout }}/lab/samples.yml"
      changed_when: true
      when: lookup('ansible.builtin.env', 'GPUFLEET_KEEP_LAB') | length > 0
