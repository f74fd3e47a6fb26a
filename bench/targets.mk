# B='vector --keep'   sections and options for `make bench`; B=--help lists them
# DATA=directory      the folder that holds locomo/, beam/, memora/ and xquad/
.PHONY: bench bench-full bench-report ranking ranking-tune

bench bench-full: export PG = 18
bench: pgvector venv bench/speed/node_modules
	@$(PYTHON) -m bench.speed $(B)

bench-full: pgvector venv test-tools bench/speed/node_modules
	@$(PYTHON) -m bench.speed --full $(B)

bench-report: venv
	@$(PYTHON) -m bench.speed.report docs/performance.svg

NEED_DATA = $(or $(DATA),$(error set DATA to the folder with locomo/, beam/, memora/ and xquad/; see docs/performance.md))

ranking: setup venv
	@$(PYTHON) -m bench.ranking --controls '$(NEED_DATA)'

ranking-tune: setup venv
	@$(PYTHON) -m bench.ranking.tune '$(NEED_DATA)'
