# A thin front for the `appbench` command, which has more options: .venv/bin/appbench bench --help
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(or $(shell command -v python$(PYTHON_VERSION)),python3)
BIN := .venv/bin
INSTALLED := .venv/.installed
# `bench`, `study` and `data` install the product, and only those extras that their options name.
NAMED = $(patsubst all,gbdt,$(subst $(comma), ,$(MODELS))) $(ARGS)
NEEDED = .venv/.product $(foreach extra,cluster dgl gbdt maple,$(if $(findstring $(extra),$(NAMED)),.venv/.extra-$(extra)))
# pip would compile every module of every package. Python compiles the few that are imported, if it may keep the result.
NO_COMPILE = $(if $(PYTHONDONTWRITEBYTECODE),,--no-compile)
PIP_INSTALL = $(BIN)/python -m pip install --quiet $(NO_COMPILE) --constraint constraints.txt --editable
comma := ,

option = $(if $($(2)),--$(1) '$(subst ','\'',$($(2)))')
DATA_OPTIONS = $(call option,dataset,DATASET) $(call option,data,DATA) $(call option,protocol,PROTOCOL) \
	$(call option,split,SPLIT) $(call option,folds,FOLDS)
RUN_OPTIONS = $(call option,models,MODELS) $(call option,budget,BUDGET) $(call option,seeds,SEEDS) \
	$(call option,trials,TRIALS) $(call option,epochs,EPOCHS) $(call option,jobs,JOBS) $(call option,device,DEVICE) \
	$(call option,out,OUT)

.PHONY: bench study data site speed gpu test lint docs install lock

bench: $(NEEDED)
	@$(BIN)/appbench bench $(DATA_OPTIONS) $(RUN_OPTIONS) $(ARGS)

study: $(NEEDED)
	@$(BIN)/appbench study $(if $(STUDY),'$(subst ','\'',$(STUDY))') $(DATA_OPTIONS) $(RUN_OPTIONS) $(ARGS)

data: $(NEEDED)
	@$(BIN)/appbench data $(DATA_OPTIONS) $(ARGS)

site: .venv/.product
	@$(BIN)/appbench report $(sort $(dir $(wildcard benchmarks/boards/*/snapshot.json.gz))) \
		$(or $(call option,out,OUT),--out build/site)

speed: $(INSTALLED)
	@$(BIN)/python benchmarks/speed $(ARGS)

gpu: DEVICE ?= cuda
gpu: $(INSTALLED)
	APPBENCH_TEST_DEVICE=$(DEVICE) $(BIN)/pytest tests/models -m contract --exitfirst
	$(BIN)/appbench study efficiency --models $(or $(MODELS),all) --device $(DEVICE) $(DATA_OPTIONS) $(ARGS)
	$(BIN)/python benchmarks/speed gpu --device $(DEVICE)

# Sorted by their number of tests, the slowest files would come last and leave one worker idle.
test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadscope --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/python docs/write_api_reference.py

install: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) .
	@touch $@

# The last DGL that imports beside a current torch has no wheel after Python 3.11. That wheel runs on later ones too.
.venv/.extra-dgl: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt psutil
	$(BIN)/python -m pip install --quiet --no-deps --only-binary :all: --python-version 3.11 --upgrade dgl==1.1.3 \
		--target "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"
	@touch $@

.venv/.extra-%: .venv/.product
	$(PIP_INSTALL) '.[$*]'
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt .venv/.extra-dgl | $(BIN)/python
	$(PIP_INSTALL) '.[dev]'
	@touch .venv/.product $@

# Needs uv. It keeps the pins that still fit; delete a line to raise it.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) --no-annotate --no-header --quiet \
		--output-file constraints.txt
