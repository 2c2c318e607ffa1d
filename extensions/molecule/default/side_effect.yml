---
- name: Tear down
  ansible.builtin.import_playbook: gpufleet.cluster.teardown
  vars:
    gpufleet_teardown_confirm: training,inference

- name: Look for what is left
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Read the cluster and the partitioned node
      ansible.builtin.command: "{{ item }}"
      loop:
        - >-
          {{ kubectl }} get --all-namespaces --output json
          nodes,namespaces,persistentvolumes,clusterroles,clusterrolebindings,priorityclasses,validatingadmissionpolicies,quota,netpol
        - "{{ kubectl }} get pods --namespace gpu-training --field-selector status.phase=Running --output name"
        - "{{ checkout }}/lab/ctl shell a100-1 ls /var/lib /run"
        - "{{ checkout }}/lab/ctl shell h100-1 sh -c 'ls /mnt /var/lib; wipefs /dev/nvme1n1'"
      register: left
      changed_when: false

    - name: Tear down again
      gpufleet.cluster.teardown:
        settings: {teardown_confirm: [training, inference]}
      register: again

    - name: Nothing of ours is left, and the jobs still run
      ansible.builtin.assert:
        that:
          - "'gpufleet' not in left.results[0].stdout"
          - "'nvidia.com/gpu' not in (left.results[0].stdout | from_json)['items'] | map(attribute='spec', default={}) | string"
          - left.results[1].stdout_lines | length == 2
          - "'gpufleet' not in left.results[2].stdout"
          - "'gpufleet' not in left.results[3].stdout and 'gpu-cache' not in left.results[3].stdout"
          - again is not changed
