---
plugin: gpufleet.cluster.nodes
kubeconfig: "{{ lookup('ansible.builtin.env', 'GPUFLEET_LAB_DIR') or '/var/lib/gpufleet-lab' }}/run/kubeconfig"
