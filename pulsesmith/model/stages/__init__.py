"""The stages of the integer model, each with its parameters, value ranges and reference implementation."""
