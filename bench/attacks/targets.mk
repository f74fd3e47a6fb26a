# E='--seeds 1'   options for `make eval`; E=--help lists them
.PHONY: eval bench-audit

eval bench-audit: export PG = 18
eval: pgvector venv-models
	@$(PYTHON) -m bench.attacks '$(or $(DATA),$(error set DATA to the folder with mmlu/, poisonedrag/ and xquad/; see docs/attacks.md))' $(E)

bench-audit: venv
	@$(PYTHON) -m bench.attacks.scale
