"""Recipes, each of which fits an integer model to a `TrainingContext`."""
