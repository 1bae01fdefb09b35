# Needs only Python 3.11 or newer. `make run ARGS="--port 9000"` passes options on.
PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,\
	$(shell $(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint mutate bench setup

run: $(READY)
	@$(BIN)/remit up --demo $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

mutate: $(READY)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check mutmut==3.10.0
	$(BIN)/python -m tests.mutation.run $(ARGS)

bench: $(READY)
	$(BIN)/python -m bench.run $(ARGS)

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	$(if $(PYTHON),,$(error Remit needs Python 3.11 or newer. Name yours with PYTHON=/path/to/python))
	@echo "Setting up .venv, which takes a minute the first time."
	@test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps -r requirements.lock
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
