.PHONY: bench-client

bench-client: export PG = 18
bench-client: pgvector venv
	@$(PYTHON) -m bench.client $(B)
