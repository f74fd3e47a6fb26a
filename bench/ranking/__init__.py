"""Ranking quality: measured on the extension, and tuned on a model of it."""
