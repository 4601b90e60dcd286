PYTHON ?= python3
BIN := .venv/bin
# cuBLAS is a 400 MB download that only a machine with a GPU can use.
CUBLAS := $(if $(shell command -v nvidia-smi),cublas)
COMMA := ,

.PHONY: run test

run: .venv/installed
	$(BIN)/kernelbed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(CUBLAS),[$(CUBLAS)])"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev$(if $(CUBLAS),$(COMMA)$(CUBLAS))]"
	touch $@ .venv/installed
