PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
TOOLS = .venv/build-tools
PIP = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test lint setup

demo: setup
	$(BIN)/automator run demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

setup:
	@$(MAKE) --no-print-directory --jobs 2 .venv/installed .venv/box2d

.venv/pyvenv.cfg: .python-version
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed; or name another copy of it with PYTHON="; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(PIP) --editable '.[pretrained,dev]' pygame-ce
	-@$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib src  # pip would do this on one core
	touch $@

# Box2D, for Lunar Lander, has no wheel for this Python. PyPI's SWIG cannot run in pip's isolated build.
.venv/box2d: .venv/pyvenv.cfg
	$(PIP) --target $(TOOLS) --upgrade swig setuptools
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" PYTHONPATH="$(CURDIR)/$(TOOLS)" $(PIP) --no-build-isolation box2d-py && touch $@ \
		|| echo "Box2D needs a C++ compiler and Python's headers. All but Lunar Lander works without it."
