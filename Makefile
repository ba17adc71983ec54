PYTHON ?= python3
BIN := .venv/bin

.PHONY: lint test

.venv/.dev: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# mypy and import-linter cannot follow the package-dir mapping, so they read this tree of links.
.typing/thrice: $(wildcard thrice/*.py)
	rm -rf $@ && mkdir -p $@
	for source in thrice/*.py events projections services; do ln -s ../../$$source $@/; done

lint: .venv/.dev .typing/thrice
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd .typing && ../$(BIN)/lint-imports --config ../pyproject.toml

test: .venv/.dev
	$(BIN)/pytest -n 2
