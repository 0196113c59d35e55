# Each target is a task of tasks.py. `make run PYTHON=python3.13` picks another Python.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
else
PYTHON ?= python3
endif

TASKS := run test test-slow test-windows lint bench

.PHONY: $(TASKS)
$(TASKS):
	@$(PYTHON) tasks.py $@
