"""Comparison of discrimination methods on the same events."""
