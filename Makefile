# make install    build the extension and install it into the selected PostgreSQL
# make demo       tell the story in a throwaway cluster
# make psql       open psql in a throwaway cluster
# make test       run every test; `make pytest T='FILE -k NAME'` runs some
# make soak       run the crash, pooler, memory and fuzz tests at full length
# make lint       run the formatters' checks and the linters
# make package    build a .deb, a tarball and a wheel into dist/
# make setup      install the system packages that building needs
#
# PG=18 or PG_CONFIG=path   the PostgreSQL to use; by default, the pg_config on PATH
# DESTDIR=directory         install under this directory
# LIBRARY=path              use this libagent_memory.so, and skip cargo
export PG PG_CONFIG DESTDIR LIBRARY

SHELL := bash
CACHE := $(shell source scripts/common.sh && echo "$$CACHE")
$(if $(CACHE),,$(error no usable cache directory))
VENV := $(CACHE)/venv
PYTHON := $(VENV)/bin/python
PYTEST := $(PYTHON) -m pytest -c pyproject.toml
NODE_MODULES := $(patsubst %/package-lock.json,%/node_modules,$(wildcard */package-lock.json */*/package-lock.json))
export AGENT_MEMORY_CACHE := $(CACHE)
export PYTHONPATH := $(CURDIR):$(CURDIR)/pg_test:$(CURDIR)/python/src:$(CURDIR)/python

.NOTPARALLEL:
.PHONY: build install setup stage demo psql test test-rust fuzz test-tools pytest soak lint package \
	pgvector venv venv-models

build:
	@scripts/cargo.sh build --release

install:
	@scripts/install.sh

setup:
	@scripts/setup.sh build

stage: setup
	@scripts/stage.sh

demo: setup
	@scripts/throwaway.sh --quiet --file scripts/demo/story.sql

psql: setup
	@scripts/throwaway.sh --quiet --file scripts/demo/welcome.sql --file -

test: test-tools test-rust fuzz pytest

test-rust:
	scripts/cargo.sh test --release --workspace

fuzz:
	fuzz/run.sh $(or $(SECONDS_EACH),2)

# Asked for together, so that a user without root is told one command.
test-tools:
	@scripts/setup.sh build python test

pytest: test-tools venv $(NODE_MODULES) stage
	$(PYTEST) $(T)

soak: test-tools venv $(NODE_MODULES) stage
	fuzz/run.sh 600
	SOAK=1 $(PYTEST) -m soak --timeout 0 --capture no $(T)

lint:
	@scripts/setup.sh build python lint
	@$(MAKE) --no-print-directory venv typescript/node_modules
	@scripts/lint.sh

package:
	@scripts/setup.sh build python
	@scripts/package.sh dist

pgvector:
	@scripts/setup.sh build pgvector

venv:
	@scripts/setup.sh python
	@scripts/venv.sh $(wildcard */requirements.txt bench/*/requirements.txt)

venv-models: venv
	@scripts/venv.sh $(wildcard */requirements-models.txt bench/*/requirements-models.txt)

%/node_modules: %/package-lock.json
	npm ci --silent --prefix $*
	@touch $@

include $(wildcard */targets.mk bench/*/targets.mk)
