PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark install

demo: install
	@$(BIN)/snakemake --quiet all
	@$(BIN)/bvcore show

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow bvcore/template/Snakefile
	$(BIN)/mypy

benchmark: install
	$(BIN)/python -m benchmarks

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	@touch $@
