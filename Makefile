PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench chaos demo lint programs test test-model up

demo: .venv/.run
	@$(BIN)/python dev/demo.py

up: .venv/.run
	@$(BIN)/python dev/install.py nats postgres
	@$(BIN)/python dev/up.py

.venv/.run: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.run

# mypy and import-linter cannot follow the package-dir mapping, so they read this tree of links.
.typing/thrice: $(wildcard thrice/*.py)
	rm -rf $@ && mkdir -p $@
	for source in thrice/*.py events projections services; do ln -s ../../$$source $@/; done

lint: .venv/.dev .typing/thrice
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd .typing && ../$(BIN)/lint-imports --config ../pyproject.toml

programs: .venv/.dev
	@$(BIN)/python dev/install.py nats postgres chromium

test: programs
	$(BIN)/pytest -n 2

chaos: programs
	$(BIN)/pytest -m chaos

bench: programs
	benchmarks/run.sh

test-model: .venv/.dev
	dev/test_model.sh
