# Each target first creates the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
PROJECTS := pyproject.toml plugins/opencl/pyproject.toml plugins/webgpu/pyproject.toml
PLUGINS := --editable plugins/opencl --editable plugins/webgpu
TESTS ?= tests notebooks
JS := tools/javascript
# The test processes share the cores, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q \
	-n auto --maxprocesses 4 --no-loadscope-reorder
NBVAL := --nbval --nbval-sanitize-with tests/nbval.cfg
# Python compiles only the modules that are used, and must cache them: the tests start it often.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab demo test test-oracle test-slow lint bench notebooks gallery reference

lab: $(VENV)/.has-lab
	$(BIN)/edutensor lab

demo: $(VENV)/.installed
	$(BIN)/edutensor demo

test: $(VENV)/.has-test $(VENV)/.torchvision
	$(PYTEST) $(NBVAL) --list-skipped=$(VENV)/skipped.txt $(TESTS)

# Installs PyTorch, and runs the tests that the last `make test` skipped.
test-oracle: $(VENV)/.has-test,oracle
	test -s $(VENV)/skipped.txt || { echo "No test is listed as skipped. Run make test."; exit 1; }
	$(PYTEST) -rs @$(VENV)/skipped.txt

# Needs Chromium, Firefox, Oclgrind, Node and a WebGPU adapter, and downloads four published models.
test-slow: $(VENV)/.has-test,grade,lab,dev,models,oracle,site,hub $(VENV)/.torchvision $(JS)/node_modules
	$(PYTEST) -m slow tests

# Needs Node, for the JavaScript.
lint: $(VENV)/.has-test,dev,models $(JS)/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(JS)/node_modules/.bin/eslint --config $(JS)/eslint.config.js edutensor plugins
	$(JS)/node_modules/.bin/tsc --project $(JS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m tools.benchmarks

notebooks: $(VENV)/.has-test,lab
	$(BIN)/python tools/scripts/refresh_notebooks.py

gallery: $(VENV)/.installed
	$(BIN)/python tools/scripts/gallery.py

reference: $(VENV)/.installed
	$(BIN)/python tools/scripts/reference.py
	$(BIN)/python -m tools.scripts.api_page
	$(BIN)/python tools/scripts/stub.py

$(JS)/node_modules: $(JS)/package.json
	npm install --prefix $(JS) --silent --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(PROJECTS) | $(BIN)/python
	$(INSTALL) --editable . $(PLUGINS)
	touch $@

# The release that goes with PyTorch 2.13. Its requirements would bring PyTorch.
$(VENV)/.torchvision: | $(BIN)/python
	$(INSTALL) --no-deps torchvision==0.28.0
	touch $@

# The name ends in a list of extras, which one run of pip installs.
$(VENV)/.has-%: $(PROJECTS) | $(BIN)/python
	$(INSTALL) --editable '.[$*]' $(PLUGINS)
	touch $@ $(VENV)/.installed
