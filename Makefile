PYTHON ?= python3
# Cluster tests mostly wait, so this many fit on two cores.
WORKERS ?= 4
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)".*/\1/p' operator/nrt_operator/__init__.py)
# Where nodes pull the image from. `make dist` writes it into the chart and the manifest.
REPOSITORY ?= nrt-operator
IMAGE ?= $(REPOSITORY):$(VERSION)
DIST ?= dist

BIN := .venv/bin
VENV := .venv/.installed
# Old on purpose: its stubs load on protobuf 5 and newer. It pins its own protobuf, so it lives apart.
GRPCIO_TOOLS := 1.68.1
PROTOC_VENV := .tools/grpcio-tools-$(GRPCIO_TOOLS)
PROTOC := $(PROTOC_VENV)/bin/python -m grpc_tools.protoc
SOURCES := operator/nrt_operator/sources
HATCHLING := 1.27.0
HATCHLING_VENV := .tools/hatchling-$(HATCHLING)
CHART := charts/nrt-operator
# Installs what it is asked for from conda-forge, and prints the folder with its programs.
TOOLS := PYTHONPATH=tests $(BIN)/python -c 'import sys, lab.tools; print(lab.tools.install(*sys.argv[1:]))'
PARALLEL := -n $(WORKERS) --maxschedchunk 1

.DELETE_ON_ERROR:
.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*/\1/p' Makefile)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

install: $(VENV) ## Install the project and its development tools into .venv

demo: $(VENV) ## Show the product on three real kubelets; KEEP=1 ends in a shell inside the cluster
	@PYTHONPATH=tests $(BIN)/python -m lab.demo $(if $(KEEP),--keep)

test: $(VENV) ## Run every test
	$(BIN)/pytest $(PARALLEL)

test-unit: $(VENV) ## Run the tests that need no cluster
	$(BIN)/pytest --ignore tests/cluster

test-cluster: $(VENV) ## Run the tests on a real API server and kubelet
	$(BIN)/pytest $(PARALLEL) tests/cluster

test-versions: $(VENV) ## Run the accounting tests on each minor version of Kubernetes
	LAB_VERSIONS=all $(BIN)/pytest $(PARALLEL) tests/cluster -m accounting

test-vm: $(VENV) ## Run the chart's real containers on a NUMA kernel in QEMU. Needs root; says what else.
	@PYTHONPATH=tests nice -n 19 $(BIN)/python -m vm

agreement: PODS ?= 1200
agreement: $(VENV) ## Set explain's answers beside the real kubelet's, for PODS seeded pods
	PYTHONPATH=tests $(BIN)/python -m lab.agreement --pods $(PODS)

soak: PODS ?= 1000
soak: PREEMPTIONS ?= 200
soak: SEED ?= 0
soak: $(VENV) ## Schedule PODS seeded pods through the extender, and then PREEMPTIONS urgent ones, on six kubelets
	MIXED_PODS=$(PODS) PREEMPTIONS=$(PREEMPTIONS) SOAK_SEED=$(SEED) $(BIN)/pytest -s tests/cluster/extender -k "mixed_pods or urgent_pods"

sets: SETS ?= 200
sets: SEED ?= 0
sets: $(VENV) ## Set explain's answers for SETS seeded jobs and drains beside real kubelets and the scheduler
	SETS=$(SETS) SETS_SEED=$(SEED) $(BIN)/pytest -s tests/cluster/cli/test_sets.py

fuzz: PARSERS ?= manifest quantity cpu_list 'damaged and (cpu or memory or devices)' capture 'attribute or holders'
fuzz: FUZZ_SECONDS ?= 300
fuzz: $(VENV) ## Feed each of PARSERS new random input for FUZZ_SECONDS
	for parser in $(PARSERS); do \
		end=$$(($$(date +%s) + $(FUZZ_SECONDS))); \
		while [ $$(date +%s) -lt $$end ]; do \
			$(BIN)/pytest -q --hypothesis-profile=fuzz tests/unit -k "or_our_error and ($$parser)" || exit; \
		done; \
	done

walk: STEPS ?= 100
walk: SEEDS ?= 0 1 2 3 4 5 6 7 8 9 10 11
walk: $(VENV) ## Walk at random against the kubelet's ledger, for STEPS steps from each of SEEDS
	WALK_STEPS=$(STEPS) WALK_SEEDS="$(SEEDS)" $(BIN)/pytest $(PARALLEL) tests/cluster/agent/test_walk.py

bench: BENCHES ?= updater scheduling preemption packing adoption growth cluster_scale operators_at_scale api_cost
bench: $(VENV) ## Run the BENCHES, on an idle machine. PEER is another updater's command, or another release's `nrt agent`.
	for name in $(BENCHES); do PYTHONPATH=tests $(BIN)/python -m bench.$$name $(if $(PEER),"$(PEER)") || exit; done

picture: $(VENV) ## Draw the README's picture again from the demo's output
	PYTHONPATH=tests $(BIN)/python -m lab.demo --picture docs/commands.svg

sample: $(VENV) ## Take the capture for `nrt scan --sample` again
	PYTHONPATH=tests $(BIN)/python -m lab.sample operator/nrt_operator/cli/sample-capture.json

lint: $(VENV) proto-check ## Check style, types, layers and generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-scripts: $(VENV) ## Check the GitHub workflow and the shell scripts
	PATH=$$($(TOOLS) linters):$$PATH && actionlint && shellcheck .ci/* tests/vm/*.sh tests/vm/guest/usr/local/bin/*

format: $(VENV) ## Apply ruff's fixes and formatting
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Writes the stubs into the tree whose root is the argument.
define stubs
	mkdir -p $(1)/$(SOURCES) $(1)/tests
	$(PROTOC) -Iproto --python_out=$(1)/$(SOURCES) --pyi_out=$(1)/$(SOURCES) podresources.proto
	$(PROTOC) -Itests --python_out=$(1)/tests tests/lab/proto/*.proto
endef

proto: $(PROTOC_VENV)/.installed ## Write the protobuf stubs again
	$(call stubs,.)

proto-check: $(PROTOC_VENV)/.installed
	rm -rf .tools/stubs
	$(call stubs,.tools/stubs)
	@for stub in $$(cd .tools/stubs && find . -type f); do \
		cmp $$stub .tools/stubs/$$stub || { echo "$$stub is out of date: run make proto"; exit 1; }; \
	done

COMPILE := .tools/uv/bin/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate

requirements: ## Pin the newest version of every dependency
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
	$(COMPILE) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) requirements/runtime.txt requirements/dev.in -o requirements/dev.txt

chart: ## Copy the version and the CRD into the chart, which must stand alone
	sed -i 's/^version: .*/version: $(VERSION)/; s/^appVersion: .*/appVersion: "$(VERSION)"/' $(CHART)/Chart.yaml
	cp crds/noderesourcetopologies.yaml $(CHART)/files/

dist: $(VENV) $(HATCHLING_VENV)/.installed ## Put the release files into DIST, for an image in REPOSITORY
	mkdir -p $(DIST)
	rm -f $(DIST)/nrt[-_]operator-*
	$(HATCHLING_VENV)/bin/hatchling build --directory $(DIST)
	PATH=$$($(TOOLS)):$$PATH && .ci/package-chart $(DIST) $(VERSION) $(REPOSITORY)
	cd $(DIST) && sha256sum nrt[-_]operator-* > SHA256SUMS

image: ## Build the container image, named IMAGE
	docker build --tag $(IMAGE) .

clean: ## Remove all that the other targets installed
	rm -rf .venv .tools dist

$(VENV): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.txt --editable .
	@touch $@

$(PROTOC_VENV)/.installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet grpcio-tools==$(GRPCIO_TOOLS)
	@touch $@

$(HATCHLING_VENV)/.installed:
	$(PYTHON) -m venv $(HATCHLING_VENV)
	$(HATCHLING_VENV)/bin/pip install --quiet hatchling==$(HATCHLING)
	@touch $@
