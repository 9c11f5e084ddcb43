"""Training with `--like`: new parameters for the structure of an existing model."""
