---
- name: Start the lab with a node of GKE and one without Python
  ansible.builtin.import_playbook: ../shared/create.yml
  vars:
    lab_shape: platforms

- name: Run Google's device plugin, as GKE does
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Apply its DaemonSet
      ansible.builtin.command: "{{ kubectl }} apply --filename {{ checkout }}/lab/gke-device-plugin.yml"
      changed_when: true
