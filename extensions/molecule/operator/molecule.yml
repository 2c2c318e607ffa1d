---
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
ansible:
  env:
    # The lab brings helm.
    PATH: ${GPUFLEET_LAB_DIR:-/var/lib/gpufleet-lab}/run/programs:${PATH}
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/description.yml
        - --extra-vars=gpufleet_report_dir=${MOLECULE_PROJECT_DIRECTORY}/reports/operator
  playbooks:
    create: create.yml
