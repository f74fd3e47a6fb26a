"""The defence, measured against MINJA and PoisonedRAG. See docs/attacks.md."""
