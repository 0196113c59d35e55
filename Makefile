# Needs only Python 3.11 or later: `make run PYTHON=python3.13` picks another.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, each of which would compile Orchestra afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint bench

run: .venv/.installed
	$(BIN)/orchestra run configs/npu.toml

test: .venv/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not slow"

test-slow: .venv/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m pip install --quiet -e ".[bench]"
	PYTHONPATH=tests $(BIN)/python benchmarks/against_native.py
	$(BIN)/python benchmarks/start_up.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
