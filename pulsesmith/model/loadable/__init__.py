"""The split of a model into its structure, which firmware compiles in, and the parameters that it can load."""
