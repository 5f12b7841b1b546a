PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
MOVED := $(shell ! test -L .venv && test -s .venv/installed && ! test "$$(cat .venv/installed)" -ef . && echo moved)

.PHONY: demo test lint benchmark gpu-check install moved

demo: install
	@$(BIN)/snakemake --quiet all || { echo "The demo failed. Run $(BIN)/snakemake to see why."; exit 1; }
	@$(BIN)/bvcore show

test: install
	$(BIN)/pytest -n 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow bvcore/template/Snakefile
	$(BIN)/mypy

benchmark: install
	$(BIN)/python -m benchmarks

# Everything that only a GPU can show: exactness, speed, and the published values at two widths.
gpu-check: install
	$(BIN)/pytest -m "slow or not slow" tests/training
	$(BIN)/python -m benchmarks training figure2 profile interfaces
	$(BIN)/snakemake --profile profiles/local --configfile config/examples/mainline-check.yaml
	$(BIN)/bvcore status
	cat results/figures/mainline-published.csv

install: .venv/installed

# An environment cannot be mended in place if another Python made it, or if it was made for another folder.
.venv/installed: pyproject.toml .python-version $(MOVED)
	test -e $(BIN)/$(notdir $(PYTHON)) && test -z "$(MOVED)" || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -e ".[dev]"
	@pwd -P > $@
