"""Conventional pulse-shape discrimination methods, which serve as baselines for a model."""
