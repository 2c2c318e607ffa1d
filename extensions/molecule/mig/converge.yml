---
- name: Change the layouts
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  vars:
    described: "{{ ansible_playbook }} -e @{{ playbook_dir }}/vars/description.yml -e gpufleet_report_dir={{ checkout }}/reports"
    profiles: "{{ report.devices | selectattr('node', 'eq', 'a100-1') | map(attribute='profile') | sort }}"
  tasks:
    - name: Run site
      ansible.builtin.command: "{{ described }} gpufleet.cluster.site"
      register: site
      changed_when: true

    - name: The idle nodes are done, and the busy one is left alone
      ansible.builtin.assert:
        that:
          - "'a100-1 skipped: it is busy with default/server' in site.stdout"
          - profiles == ['1g.10gb'] * 14
          - report.checks | selectattr('status', 'eq', 'warn') | map(attribute='node') | unique == ['a100-1']
          - report.devices | selectattr('profile', 'eq', '3g.40gb') | length == 2

    - name: Note the slices
      ansible.builtin.set_fact:
        earlier: "{{ report.devices | selectattr('node', 'eq', 'a100-1') }}"

    - name: Run upgrade while the budget blocks
      ansible.builtin.command: "{{ described }} gpufleet.cluster.upgrade -e gpufleet_upgrade_evict=true -e gpufleet_upgrade_drain_timeout=6s"
      register: blocked
      changed_when: true
      failed_when: blocked.rc == 0

    - name: Read the node and the job
      ansible.builtin.command: "{{ kubectl }} get node/a100-1 pod/{{ job | basename }} --output json"
      register: after_block
      changed_when: false
      vars:
        job: "{{ earlier | map(attribute='pods') | flatten | first }}"

    - name: It names the budget, and gives the unchanged node back
      ansible.builtin.assert:
        that:
          - "'held by the disruption budget default/server' in (blocked.stdout ~ blocked.stderr).split() | join(' ')"
          - (after_block.stdout | from_json)['items'][0].spec.unschedulable is undefined
          - (after_block.stdout | from_json)['items'][1].status.phase == 'Running'

    - name: Start upgrade again
      ansible.builtin.command: "{{ described }} gpufleet.cluster.upgrade -e gpufleet_upgrade_evict=true"
      async: 600
      poll: 0
      register: upgrade
      changed_when: true

    - name: Wait until the budget has refused this run too
      ansible.builtin.command: grep --count --extended-regexp '/eviction.*"code":429' {{ lab_run }}/logs/audit.log
      register: refusals
      until: refusals.stdout | int > 6
      retries: 60
      delay: 2
      changed_when: false

    - name: Let the budget allow it
      ansible.builtin.command:
        argv: "{{ kubectl.split() + ['patch', 'poddisruptionbudget/server', '--type=merge', '--patch', {'spec': {'minAvailable': 0}} | to_json] }}"
      changed_when: true

    - name: Wait for upgrade
      ansible.builtin.async_status:
        jid: "{{ upgrade.ansible_job_id }}"
      register: upgraded
      until: upgraded.finished
      retries: 150
      delay: 2

    - name: The node has the new layout, and ten of its slices are the same ones
      ansible.builtin.assert:
        that:
          - report.status == 'pass'
          - profiles == ['1g.10gb'] * 10 + ['2g.20gb'] * 2
          - report.devices | map(attribute='uuid') | intersect(earlier | map(attribute='uuid')) | length == 10

    - name: Run site again
      ansible.builtin.command: "{{ described }} gpufleet.cluster.site"
      register: again
      changed_when: false
      failed_when: again.rc != 0 or 'changed=0' not in again.stdout
