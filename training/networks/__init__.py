"""Fitting networks: the default recipe's in NumPy, and the others in torch."""
