PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# A patch of each supported minor version. Those after 1.34 are built with Go.
NEWEST := 1.37.2
VERSIONS := 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3 1.35.4 1.36.3 $(NEWEST)
# The integration tests mostly wait, so they run in two halves, each on its own control plane.
WITH_FAULTS := $(addprefix tests/integration/,faults observing workloads test_volumes.py test_webhook.py)

.PHONY: demo sandbox perf test test-core test-alone test-on-a-cluster test-with-faults versions soak differential operators karpenter kubelet lint lock manifest

demo: $(INSTALLED)
	$(BIN)/dibs demo

sandbox: $(INSTALLED)
	$(BIN)/dibs sandbox

perf: $(INSTALLED)
	$(BIN)/python -m perf $(ARGS)

test: lint
	$(BIN)/python -m compileall -q core shim app
	$(MAKE) --no-print-directory --jobs 4 --keep-going --output-sync test-core test-alone test-on-a-cluster test-with-faults

test-core: $(INSTALLED)
	$(BIN)/pytest tests/core

test-alone: $(INSTALLED)
	$(BIN)/pytest --ignore tests/integration --ignore tests/core

test-on-a-cluster: $(INSTALLED)
	$(BIN)/pytest tests/integration $(addprefix --ignore ,$(WITH_FAULTS))

test-with-faults: $(INSTALLED)
	$(BIN)/pytest $(WITH_FAULTS)

versions: $(INSTALLED)
	@for version in $(VERSIONS); do \
		echo "Kubernetes $$version"; \
		DIBS_SANDBOX_KUBERNETES=$$version $(BIN)/pytest $(or $(ARGS),tests/integration) || failed="$$failed $$version"; \
	done; \
	test -z "$$failed" || { echo "Failed on Kubernetes$$failed"; exit 1; }

soak: $(INSTALLED)
	$(BIN)/python -m tests.core.machines $(or $(CORE_SECONDS),300)
	$(BIN)/python -m tests.core.machines.contention $(or $(CORE_SECONDS),300)
	$(BIN)/python -m tests.soak $(or $(SANDBOX_SECONDS),600) $(or $(SEED),1)

differential: $(INSTALLED)
	DIBS_SANDBOX_KUBERNETES=$(or $(DIBS_SANDBOX_KUBERNETES),$(NEWEST)) SEEDS=$(or $(SEEDS),0-49) \
		$(BIN)/pytest tests/differential

operators: $(INSTALLED)
	$(BIN)/pytest tests/operators $(ARGS)

karpenter: $(INSTALLED)
	$(BIN)/python -m tests.karpenter $(ARGS)

kubelet: $(INSTALLED)
	DIBS_SANDBOX_KUBERNETES=$(NEWEST) $(BIN)/python -m tests.kubelet $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manifest: $(INSTALLED)
	"$$($(BIN)/python -c 'from dibs.sandbox.programs import program; print(program("helm"))')" \
		template dibs deploy/chart --namespace dibs > deploy/dibs.yaml

lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[sandbox,dev]'
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable; } > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@
