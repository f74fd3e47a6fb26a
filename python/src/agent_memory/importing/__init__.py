"""`agent-memory import`: turns a file into rows for `import_memories`, which holds the rules."""
