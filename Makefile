PYTHON ?= python3
BIN := .venv/bin
DATA ?= runs/synthetic-leaves
empty :=
DEMO := runs/demo-$(notdir $(abspath $(subst $(empty) $(empty),-,$(DATA))))
BUDGET ?= 3m

.PHONY: install demo test test-quick test-long test-cluster test-bare-host lint
install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m landrace.models.weights
ifeq ($(origin DATA),file)
	$(BIN)/python -m landrace.data.synthetic $(DATA)
endif
	PATH="$(CURDIR)/$(BIN):$$PATH" landrace search "$(DATA)" --out "$(DEMO)" --budget $(BUDGET)
	@echo "First put landrace on your PATH: . $(BIN)/activate"

test: install
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --numprocesses 2 --dist loadfile

test-quick: install
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --numprocesses 2 --dist loadfile -m "not slow and not long and not cluster"

test-long: install
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --numprocesses 2 -m "long and not alone"
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -m alone

test-cluster: install
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --numprocesses 2 -m cluster

test-bare-host: install
	$(BIN)/python -m benchmarks.gpu.bare_host

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
