---
# A prerun would install a copy of the collection, which then shadows the checkout.
prerun: false
ansible:
  env:
    # Scenarios search the output of the playbooks that they start.
    ANSIBLE_FORCE_COLOR: "0"
  cfg:
    defaults:
      callback_result_format: yaml
      display_skipped_hosts: false
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --extra-vars=gpufleet_report_dir=${MOLECULE_PROJECT_DIRECTORY}/reports
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
