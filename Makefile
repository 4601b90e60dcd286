PYTHON ?= python3
BIN := .venv/bin
# cuBLAS is a 400 MB download that only a machine with a GPU can use.
# A driver before 580, or a card before Turing, needs the CUDA 12 wheels.
CUBLAS := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '/^[0-9]/ { print ($$1 + 0 < 580 || $$2 + 0 < 7.5 ? "cu12-cublas" : "cublas"); exit }')
COMMA := ,

.PHONY: run test

run: .venv/installed
	$(BIN)/kernelbed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto -m "not alone"
	$(BIN)/pytest -q -m alone

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(CUBLAS),[$(CUBLAS)])"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev$(if $(CUBLAS),$(COMMA)$(CUBLAS))]"
	touch $@ .venv/installed
