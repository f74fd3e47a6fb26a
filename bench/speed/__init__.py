"""Speed, memory and disk, measured beside pgvector on one server."""
