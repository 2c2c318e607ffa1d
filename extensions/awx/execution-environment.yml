---
# It takes the collection from an archive in this folder, which `ansible-galaxy collection build` makes.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  ansible_core:
    package_pip: ansible-core>=2.19,<2.20
  ansible_runner:
    package_pip: ansible-runner>=2.4.3
  galaxy:
    collections:
      - {name: collections/gpufleet-cluster-0.2.0.tar.gz, type: file}
  # ansible-builder adds the collection's requirements.txt.
  python:
    - azure-identity>=1.20
  system:
    - openssh-clients [platform:rpm]
additional_build_files:
  - {src: gpufleet-cluster-0.2.0.tar.gz, dest: collections}
