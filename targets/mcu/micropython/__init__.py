"""The target `micropython`, and the interpreters that verify it."""
