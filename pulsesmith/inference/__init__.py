"""Running a model on the host."""
