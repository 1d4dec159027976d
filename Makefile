# `make demo` and `make test` set up .venv by themselves.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint oracle

demo: .venv/.examples
	$(BIN)/python examples/mnist/train.py

test: .venv/.test
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs real Keras, after which `make test` also runs the tests that compare with it.
oracle: .venv/.oracle

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
