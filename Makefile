PYTHON ?= python3
BIN := .venv/bin
# The test tools are compiled when first imported, and the tests start many interpreters.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run ui test test-slow test-long lint bench

run: .venv/installed
	@$(BIN)/recs-bench run $(ARGS)

ui: .venv/installed
	@$(BIN)/recs-bench ui $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# One more worker than cores, since some of these tests mostly wait.
test-slow: .venv/installed-torch
	$(BIN)/pytest -n 3 --dist worksteal -m 'slow and not long' $(ARGS)

# Long simulations, many kills, nights that wait for the clock, object stores, full disks and old
# library versions. CI leaves these out.
test-long: .venv/installed-torch
	$(BIN)/pytest -n 3 --dist worksteal -m long $(ARGS)

lint: .venv/installed-torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[peers,index,postgres,redis,torch]'
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("recs-bench needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing recs-bench into .venv; this takes a minute or two."
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing recs-bench and its test tools into .venv; this takes a few minutes."
	@$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-torch: .venv/installed-dev
	@$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt torch
	@touch $@
