"""Speed, ranking and attack evaluations. Run them from the repository's root."""
