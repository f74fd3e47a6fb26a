"""The LangGraph store beside PostgresStore, and the review page under a long queue."""
