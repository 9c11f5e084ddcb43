"""Classification of many files in parallel, with checkpoints."""
