PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup
setup: .venv/ready

.venv/ready: requirements.txt requirements-azure.txt requirements-dev.txt constraints.txt tools/link_collection.py
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -c constraints.txt
	$(BIN)/python tools/link_collection.py
	touch $@

.PHONY: demo
demo: setup
	lab/ctl up
	lab/ctl network-policy on
	eval "$$(lab/ctl env)" && kubectl apply --filename lab/samples.yml
	ANSIBLE_DISPLAY_OK_HOSTS=false $(BIN)/ansible-playbook -i inventories/lab playbooks/site.yml
	@cat lab/try-next.txt

.PHONY: lint
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/yamllint --strict .
	$(BIN)/ansible-lint --offline
	$(BIN)/antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck .venv/collections/ansible_collections/gpufleet/cluster
	$(BIN)/antsibull-changelog lint
	$(BIN)/antsibull-changelog lint-changelog-yaml --strict changelogs/changelog.yaml

.PHONY: ptx
ptx: setup
	$(BIN)/python tools/kernel_ptx.py

.PHONY: docs
docs: setup
	$(BIN)/python tools/variables_doc.py
	$(BIN)/python tools/checks_doc.py
	$(BIN)/python tools/runtime_meta.py
	$(BIN)/python -m tools.roles_doc
	$(BIN)/antsibull-changelog generate

.PHONY: manual
manual: setup
	$(BIN)/python -m tools.manual

# The importer needs an older ansible-lint than ours, and so an environment of its own. It reports most findings as warnings, and exits with 0.
# Its lint looks for an imported playbook in ansible_collections/ansible_collections, and warns. Its syntax check tells if one is really missing.
.PHONY: package
package: IMPORTER := $(CURDIR)/.venv/importer
package: setup
	test -x $(IMPORTER)/bin/pip || $(PYTHON) -m venv $(IMPORTER)
	grep -v '^ansible-lint=' constraints.txt > $(IMPORTER)/constraints.txt
	$(IMPORTER)/bin/pip install --quiet --disable-pip-version-check galaxy-importer -c $(IMPORTER)/constraints.txt
	rm -f gpufleet-cluster-*.tar.gz
	$(BIN)/ansible-galaxy collection build
	cd $(IMPORTER) && PATH="$(IMPORTER)/bin:$$PATH" python -m galaxy_importer.main $(CURDIR)/gpufleet-cluster-*.tar.gz 2>&1 | tee import.log
	grep -q 'completed successfully' $(IMPORTER)/import.log
	! grep -E '^(WARNING|ERROR)' $(IMPORTER)/import.log | grep -v 'Failed to find gpufleet\.cluster\.[a-z]* playbook'

.PHONY: types
types: setup
	$(BIN)/mypy plugins lab/host lab/azure lab/images tools
	$(BIN)/mypy --scripts-are-modules --no-explicit-package-bases --no-namespace-packages lab/node/usr/lib/stand-ins/*.py

.PHONY: unit
unit: setup
	$(BIN)/pytest tests/unit tests/golden tests/server/azure

# The API client on the least versions that requirements.txt allows. `unit` has the newest.
.PHONY: test-oldest
test-oldest: .venv/oldest/ready
	PYTHONPATH=.venv/oldest $(BIN)/pytest tests/unit/module_utils/clients/test_client.py tests/unit/module_utils/clients/test_transport.py

.venv/oldest/ready: .venv/ready
	rm -rf $(@D)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-warn-conflicts --target $(@D) \
		$$(sed -nE 's/^(kubernetes|urllib3|websocket-client)>=/\1==/p' requirements.txt)
	touch $@

.PHONY: test-default
test-default: setup
	$(BIN)/pytest tests/e2e/scenarios -k default

.PHONY: test
test: lint types unit test-oldest test-default

# Against real API servers and a real Prometheus, with no nodes.
.PHONY: test-servers
test-servers: setup
	$(BIN)/pytest tests/server/admission tests/server/lab tests/server/monitoring tests/server/rules tests/server/usage

# Against a real API server, with scripted nodes and a replaced clock.
.PHONY: test-safety
test-safety: setup
	$(BIN)/pytest tests/server/safety

# The variable also reaches the steps that a scenario runs with pytest.
.PHONY: test-lab
test-lab: setup
	PYTEST_ADDOPTS="-m 'not slow'" $(BIN)/pytest tests/e2e/scenarios -k 'not default' --durations=0

.PHONY: test-more
test-more: setup
	$(MAKE) --jobs=2 --keep-going --output-sync=line test-servers test-lab

.PHONY: test-cluster
test-cluster: setup
	$(BIN)/pytest tests/e2e/default/cluster -m 'not slow'

# Both call `make test`, and use two labs side by side. JOBS names only some of the work, and TURN another turn.
.PHONY: test-ci
test-ci: setup
	$(BIN)/python -m tools.suites $(if $(TURN),--turn=$(TURN)) $(JOBS)

.PHONY: test-all
test-all: setup
	$(BIN)/python -m tools.suites --all $(JOBS)

# It needs no .venv: only a GPU, Python 3.9 or later, and pynvml.
.PHONY: test-gpu
test-gpu:
	$(PYTHON) -B tools/gpu_test.py

.PHONY: bench
bench: setup
	GPUFLEET_BENCH_BASE=$(BASE) $(BIN)/python -m tests.benchmarks $(ONLY)
