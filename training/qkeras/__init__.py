"""Importing and training QKeras networks in a TensorFlow worker process."""
