"""Options for input files, output files, and worker processes."""
