"""Portable C, built and run on the host."""
