---
- name: Read the report
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Every device has a row, and each held one names its pod
      ansible.builtin.assert:
        that:
          # The lab's network enforces nothing.
          - report.checks | rejectattr('status', 'in', ['pass', 'skipped']) | map(attribute='id') == ['tenant.network'] * 2
          - report.status == 'warn'
          - passed | select('match', 'placement|tenant') | sort == ['placement.policy'] + (['tenant.namespace', 'tenant.pools', 'tenant.quota'] * 2) | sort
          - report.checks | selectattr('id', 'eq', 'cache.writable') | map(attribute='node') | sort == ['h100-1', 'h100-2']
          - report.devices | length == 8 + 8 + 14
          - held | map(attribute='attribution') | unique == ['exact']
          - held | map(attribute='pods') | flatten | select('match', 'gpu-training/trainer-') | length == 8
          # The MIG pool is idle.
          - probes | map(attribute='pool') == ['inference']
          - probes[0].message is match("Prometheus shows the probe's load under its name")
          - report.devices | selectattr('uuid', 'eq', probes[0].device) | map(attribute='profile') == ['1g.10gb']
      vars:
        probes: "{{ report.checks | selectattr('id', 'eq', 'attribution.probe') }}"
        passed: "{{ report.checks | selectattr('status', 'eq', 'pass') | map(attribute='id') }}"
        held: "{{ report.devices | rejectattr('pods', 'eq', []) }}"
