PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(VENV)/bin/placvol demo -o demo

test: $(VENV)/.developer
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.developer
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy placvol cli

$(VENV)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.developer: $(VENV)/.installed constraints.txt
	$(PIP) --constraint constraints.txt --editable ".[annotate,cluster,train,dev]"
	touch $@
