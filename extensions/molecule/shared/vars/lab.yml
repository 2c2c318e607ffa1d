---
checkout: "{{ playbook_dir }}/../../.."
lab_run: "{{ gpufleet_kubeconfig | dirname }}"
kubectl: "{{ lab_run }}/programs/kubectl --kubeconfig {{ gpufleet_kubeconfig }} --cache-dir {{ lab_run }}/kubectl"
report: "{{ lookup('ansible.builtin.file', checkout ~ '/reports/verify.json') | from_json }}"
ansible_playbook: ansible-playbook -i {{ checkout }}/inventories/lab
