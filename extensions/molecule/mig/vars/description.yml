---
gpufleet_monitoring: {interval: 3}
gpufleet_verify_probe: none
gpufleet_tenants: []
gpufleet_pools:
  - name: inference
    selector: {accelerator: a100}
    mig: {layout: {1g.10gb: 5, 2g.20gb: 1}}
  - name: training
    selector: {kubernetes.io/hostname: h100-1}
    mig: {layout: two-halves, config_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/files/mig-parted.yml"}
  - name: notebooks
    selector: {kubernetes.io/hostname: h100-2}
    time_slicing: {replicas: 2}
