PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
PROFILE ?= demo
CHAPTERS ?=
LAB ?=
BIN := .venv/bin

.PHONY: book read lab test bench gpu refresh

# Execute every chapter and build _build/html. PROFILE=paper uses the real data sets.
book: .venv/installed
	$(BIN)/advgraph book --profile $(PROFILE)

# Build _build/html from the committed outputs.
read: .venv/installed
	$(BIN)/advgraph book --no-execute

# Open the start notebook. LAB passes options on, such as LAB="--ip 0.0.0.0" in a container.
lab: .venv/installed
	$(BIN)/jupyter lab --config book/_lab/settings.py $(LAB)

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

# On a machine with a GPU: the tests that compare CUDA with the CPU, and the main timings.
gpu: .venv/installed-bench
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("No GPU was found.")'
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks attacks scale

# Rerun the real study and store its outputs in the notebooks: all, or CHAPTERS="one two".
refresh: .venv/installed
	$(BIN)/python -m advgraph.runs.book.refresh $(CHAPTERS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 14) or sys.exit("Python 3.14 is needed: make PYTHON=/path/to/python3.14")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[dev]"
	touch $@

.venv/installed-bench: .venv/installed
	$(BIN)/pip install -e ".[bench]"
	$(BIN)/pip install --no-deps deeprobust==0.2.11
	touch $@
