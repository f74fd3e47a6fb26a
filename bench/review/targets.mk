.PHONY: bench-review

bench-review: export PG = 18
bench-review: pgvector venv stage
	@$(PYTHON) -m bench.review $(B)
