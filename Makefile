PYTHON ?= python3
BIN := .venv/bin
PACKAGES := benchmarks client common lab server
DOCKER_TESTS := tests/deployment/test_compose.py
WHEEL_TESTS := tests/test_install.py

.PHONY: run install test test-slow test-wheel test-docker lint format

run: install
	$(BIN)/airfed run

install: .venv/installed

test: install
	$(BIN)/pytest -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow --ignore $(DOCKER_TESTS) --ignore $(WHEEL_TESTS)

test-wheel: install
	$(BIN)/pytest $(WHEEL_TESTS)

test-docker: install
	$(BIN)/pytest $(DOCKER_TESTS)

lint: install .types/airfed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	MYPYPATH=.types $(BIN)/mypy -p airfed
	PYTHONPATH=.types $(BIN)/lint-imports

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,bench,sionna,tensorboard]"
	touch $@

# Static tools cannot follow the editable install, so they get the package as links.
.types/airfed:
	mkdir -p $@
	for package in $(PACKAGES); do ln -s ../../$$package $@/$$package; done
