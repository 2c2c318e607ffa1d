---
- name: Check mode on an empty cluster
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Note what has been written so far
      ansible.builtin.set_fact:
        audit_before: "{{ lookup('ansible.builtin.file', lab_run ~ '/logs/audit.log').splitlines() }}"

    - name: Run site with --check --diff
      ansible.builtin.command: "{{ ansible_playbook }} gpufleet.cluster.site --check --diff -e gpufleet_report_dir={{ checkout }}/reports"
      register: predicted
      changed_when: false

    - name: It shows the changes, and writes nothing
      ansible.builtin.assert:
        that:
          - "'+  name: gpu-exporter-training' in predicted.stdout"
          - "'nvidia.com/gpu=present:NoSchedule' in predicted.stdout"
          - "'No verdict' in predicted.stdout"
          - predicted.stdout.rpartition('PLAY RECAP')[2] is search('Plan for site')
          - requests | length > 0
          - requests | reject('search', 'dryRun=All') | length == 0
      vars:
        requests: "{{ lookup('ansible.builtin.file', lab_run ~ '/logs/audit.log').splitlines() | difference(audit_before) }}"

    - name: Start trainers, and leave the inference pool to the probe
      ansible.builtin.command: "{{ kubectl }} {{ item }}"
      loop:
        - apply --filename {{ checkout }}/lab/samples.yml
        - delete --namespace gpu-inference deployment/server
      changed_when: true
