---
namespace: gpufleet
name: cluster
version: 0.2.0
readme: README.md
authors:
  - The gpufleet.cluster contributors
description: Provision GPU nodes in Kubernetes, monitor them, and prove that each GPU's metrics name the right pod.
license:
  - GPL-3.0-or-later
tags: [infrastructure, monitoring, kubernetes, gpu, nvidia, azure, prometheus]
repository: https://github.com/gpufleet/cluster
dependencies: {}
build_ignore:
  # Every hidden name but .ansible-lint, without which Galaxy's lint cannot resolve awx.awx in extensions/awx.
  - .*[!t]
  - .*[!n]t
  - .*[!i]nt
  - .yamllint
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - changelogs/.plugin-cache.yaml
  - changelogs/config.yaml
  - changelogs/fragments
  - constraints.txt
  - extensions/awx/context
  - extensions/molecule
  - inventories/lab
  - inventories/lab-aks
  # Where the README has a user describe a fleet.
  - inventory
  - lab
  - manual
  - pyproject.toml
  - reports
  - requirements-dev.txt
  - tests
  - tools
