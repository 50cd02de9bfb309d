# Each target first creates the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
PROJECTS := pyproject.toml plugins/opencl/pyproject.toml
TESTS ?= tests notebooks
JS := tools/javascript
EXTRAS ?= test grade
TESTING := $(EXTRAS:%=$(VENV)/.has-%)
# The test processes share the cores, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

.PHONY: lab demo test test-slow lint bench notebooks gallery reference

lab: $(VENV)/.has-lab
	$(BIN)/edutensor lab

demo: $(VENV)/.installed
	$(BIN)/edutensor demo

test: $(TESTING)
	$(PYTEST) --dist loadfile --nbval --nbval-sanitize-with tests/nbval.cfg $(TESTS)

# Needs Chromium, Firefox, Oclgrind and Node on the PATH, and downloads two published models.
test-slow: $(TESTING) $(VENV)/.has-lab $(VENV)/.has-dev $(VENV)/.has-models $(VENV)/.has-oracle \
		$(VENV)/.has-site $(VENV)/.has-hub $(JS)/node_modules
	$(BIN)/python -m pytest -q -m slow tests

# Needs Node, for the player's script.
lint: $(VENV)/.has-test $(VENV)/.has-dev $(VENV)/.has-models $(JS)/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(JS)/node_modules/.bin/eslint --config $(JS)/eslint.config.js edutensor
	$(JS)/node_modules/.bin/tsc --project $(JS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m tools.benchmarks

notebooks: $(VENV)/.has-test $(VENV)/.has-lab
	$(BIN)/python tools/scripts/refresh_notebooks.py

gallery: $(VENV)/.installed
	$(BIN)/python tools/scripts/gallery.py

reference: $(VENV)/.installed
	$(BIN)/python tools/scripts/reference.py
	$(BIN)/python tools/scripts/name_lists.py

$(JS)/node_modules: $(JS)/package.json
	npm install --prefix $(JS) --silent --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(PROJECTS) | $(BIN)/python
	$(INSTALL) --editable . --editable plugins/opencl
	touch $@

$(VENV)/.has-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
