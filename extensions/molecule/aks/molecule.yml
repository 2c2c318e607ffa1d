---
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab-aks
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/description.yml
        - --extra-vars=gpufleet_report_dir=${MOLECULE_PROJECT_DIRECTORY}/reports/aks
  playbooks:
    create: create.yml
