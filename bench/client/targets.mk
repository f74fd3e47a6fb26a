.PHONY: bench-client

bench-client: export PG = 18
bench-client: pgvector venv typescript/node_modules bench/client/node_modules
	@npm run build --silent --prefix typescript
	@$(PYTHON) -m bench.client $(B)
