---
- name: Fill every slice, share every notebook GPU, and verify
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml, vars/description.yml]
  tasks:
    - name: Run the jobs
      gpufleet.cluster.manifests:
        scope: jobs
        definitions: "{{ lookup('ansible.builtin.template', 'jobs.yml.j2') }}"
      vars:
        jobs:
          - {name: small, node: a100-1, resource: mig-1g.10gb, replicas: 10}
          - {name: medium, node: a100-1, resource: mig-2g.20gb, replicas: 2}
          - {name: half, node: h100-1, resource: mig-3g.40gb, replicas: 2}
          - {name: notebook, node: h100-2, resource: gpu, replicas: 16}

    - name: Verify
      ansible.builtin.include_role:
        name: gpufleet.cluster.verify

    - name: Each slice names its one pod, and each shared GPU its two
      ansible.builtin.assert:
        that:
          - report.status == 'pass'
          - slices | map(attribute='attribution') == ['exact'] * 14
          - slices | map(attribute='pods') | flatten | unique | length == 14
          - shared | map(attribute='attribution') == ['shared'] * 8
          - shared | map(attribute='pods') | flatten | unique | length == 16
      vars:
        slices: "{{ report.devices | rejectattr('profile', 'none') }}"
        shared: "{{ report.devices | selectattr('node', 'eq', 'h100-2') }}"
