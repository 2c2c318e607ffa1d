---
- name: Reboot an A100 and an H100 node, with no run of the collection after it
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Reboot
      ansible.builtin.command: "{{ checkout }}/lab/ctl reboot {{ item }}"
      loop: [a100-1, h100-1]
      changed_when: true

    - name: Wait for the agents to restore the layouts
      ansible.builtin.command: "{{ checkout }}/lab/ctl shell {{ item }} cat /run/gpufleet/restore.json"
      loop: [a100-1, h100-1]
      register: restored
      until: restored.rc == 0
      retries: 60
      delay: 2
      changed_when: false

    - name: Wait for the slices to be advertised
      ansible.builtin.command: "{{ kubectl }} get node {{ item.node }} --output json"
      loop:
        - {node: a100-1, resource: nvidia.com/mig-1g.10gb, count: "10"}
        - {node: a100-1, resource: nvidia.com/mig-2g.20gb, count: "2"}
        - {node: h100-1, resource: nvidia.com/mig-3g.40gb, count: "2"}
      register: node
      until: (node.stdout | from_json).status.allocatable[item.resource] == item.count
      retries: 60
      delay: 2
      changed_when: false
