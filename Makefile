SUPPORTED = import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do $$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
BIN = .venv/bin

.PHONY: demo test lint setup

demo: setup
	$(BIN)/automator run demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(or $(PYTHON),$(error Python 3.11, 3.12 or 3.13 is needed; name one with PYTHON=)) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[box2d,pretrained,dev]'
	touch $@
