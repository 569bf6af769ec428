PYTHON ?= python3
PORT ?= 8000
# The build of torch: cuda, cpu or none. See docs/deployment.md.
TORCH ?= $(or $(shell cat .venv/torch-build 2>/dev/null),cuda)
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --upgrade
# By default xdist starts the files with the fewest tests last, and those are the longest.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 25
VERSION_CHECK := import sys; sys.version_info >= (3, 15) or sys.exit("Parlour needs Python 3.15, and %s is %d.%d. Run: make up PYTHON=python3.15" % ("$(PYTHON)", *sys.version_info[:2]))

ifeq ($(filter $(TORCH),cuda cpu none),)
$(error TORCH must be cuda, cpu or none, not "$(TORCH)")
endif

.PHONY: up install test test-all check format

up: install
	@exec $(BIN)/parlour up --port $(PORT)

install: .venv/installed

.venv/torch-build:
	@$(PYTHON) -c '$(VERSION_CHECK)'
	$(PYTHON) -m venv --clear .venv
ifeq ($(TORCH),cpu)
	$(PIP_INSTALL) --index-url $(TORCH_CPU_INDEX) --no-deps torch
endif
	@echo $(TORCH) > $@

.venv/installed: pyproject.toml .venv/torch-build
	$(PIP_INSTALL) --editable '$(if $(filter none,$(TORCH)),.,.[train])'
	@touch $@

# uv installs these several times faster than pip. `make up` uses pip, which reads the user's pip.conf.
.venv/installed-dev: pyproject.toml .venv/torch-build
	$(PIP_INSTALL) --quiet uv
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --editable '.[train,server,bench,dev]'
	@touch .venv/installed $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

test: .venv/installed-dev
	$(PYTEST)

test-all: .venv/installed-dev
	$(PYTEST) -m ''

check: .venv/installed-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --check
	npm run --silent format:check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev node_modules/.package-lock.json
	$(BIN)/ruff format .
	npm run --silent format
	$(BIN)/djlint templates --reformat --quiet --warn
