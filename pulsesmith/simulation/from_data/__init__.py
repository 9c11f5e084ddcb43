"""Simulation of the user's detector, from mean pulses or labelled records."""
