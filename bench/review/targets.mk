.PHONY: bench-review

bench-review: venv stage
	@$(PYTHON) -m bench.review $(B)
