---
# The playbooks need no hosts: they find the nodes through the API server.
# List a node here, under its Kubernetes name, only if your own maintenance tasks should reach it by SSH.
all:
  hosts:
    localhost:
      ansible_connection: local
