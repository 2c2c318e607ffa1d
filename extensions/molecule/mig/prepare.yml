---
- name: Converge to the demo's description
  ansible.builtin.import_playbook: gpufleet.cluster.site
  vars:
    gpufleet_monitoring: {interval: 3}
    gpufleet_verify_probe: none
    gpufleet_tenants: []

- name: Make the A100 node busy
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Run a job on one slice
      gpufleet.cluster.manifests:
        scope: jobs
        definitions: "{{ lookup('ansible.builtin.template', 'jobs.yml.j2') }}"
      vars:
        jobs: [{name: server, node: a100-1, resource: gpu, replicas: 1}]

    - name: Guard it with a budget that allows no eviction
      ansible.builtin.command: "{{ kubectl }} create poddisruptionbudget server --selector app=server --min-available 1"
      changed_when: true
