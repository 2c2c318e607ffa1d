---
# The playbooks need no hosts: they ask Azure and the API server.
all:
  hosts:
    localhost:
      ansible_connection: local
