"""Assigning events to particles from the data alone."""
