"""Simulation of detectors, photosensors and digitizers."""
