---
name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # constraints.txt gives each Python the newest ansible-core that it can run.
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        # The takeover test needs the released commit.
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo env "PATH=$PATH" CI=true make test-ci

  sanity:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - run: pip install ansible-core -c constraints.txt
      - run: ansible-galaxy collection install . -p "$RUNNER_TEMP"
      - run: cd "$RUNNER_TEMP/ansible_collections/gpufleet/cluster" && git init -q && ansible-test sanity --python 3.13
