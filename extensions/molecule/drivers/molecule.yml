---
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
ansible:
  playbooks:
    create: create.yml
