PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo sandbox perf test soak differential lint lock manifest

demo: $(INSTALLED)
	$(BIN)/dibs demo

sandbox: $(INSTALLED)
	$(BIN)/dibs sandbox

perf: $(INSTALLED)
	$(BIN)/python -m perf $(ARGS)

test: lint
	$(BIN)/pytest

soak: $(INSTALLED)
	$(BIN)/python -m tests.core.machine $(or $(CORE_SECONDS),300)
	$(BIN)/python -m tests.soak $(or $(SANDBOX_SECONDS),600) $(or $(SEED),1)

differential: $(INSTALLED)
	SEEDS=$(or $(SEEDS),0-49) $(BIN)/pytest tests/differential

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
