# PG_CONFIG=path or PG=18   the PostgreSQL to use; by default, the pg_config on PATH
# DESTDIR=directory         install under this directory
# LIBRARY=path              use this libagent_memory.so, and skip cargo
# T='file -k name'          pytest's arguments for `make pytest`
export PG PG_CONFIG DESTDIR LIBRARY

SHELL := bash
CACHE := $(shell source scripts/common.sh && echo "$$CACHE")
$(if $(CACHE),,$(error no usable cache directory))
VENV := $(CACHE)/venv
PYTHON := $(VENV)/bin/python
export AGENT_MEMORY_CACHE := $(CACHE)
export PYTHONPATH := $(CURDIR):$(CURDIR)/pg_test:$(CURDIR)/python/src:$(CURDIR)/python

.NOTPARALLEL:
.PHONY: build install stage venv venv-models pytest

build:
	@scripts/cargo.sh build --release

install:
	@scripts/install.sh

stage:
	@scripts/stage.sh

venv:
	@scripts/venv.sh $(wildcard */requirements.txt bench/*/requirements.txt)

venv-models: venv
	@scripts/venv.sh $(wildcard */requirements-models.txt bench/*/requirements-models.txt)

pytest: venv stage
	$(PYTHON) -m pytest -c pyproject.toml $(T)

include $(wildcard */targets.mk bench/*/targets.mk)
