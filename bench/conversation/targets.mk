.PHONY: eval-conversation bench-conversation

eval: eval-conversation

eval-conversation bench-conversation: export PG = 18
eval-conversation: pgvector venv test-tools pg_test/conversation/node_modules
	@$(PYTHON) -m bench.conversation '$(or $(DATA),$(error set DATA to the folder with locomo/ and memora/; see docs/attacks.md))'

bench-conversation: setup venv
	@$(PYTHON) -m bench.conversation.speed
