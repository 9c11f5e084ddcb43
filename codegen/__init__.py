"""Source code generation. Python computes the values, and the templates lay them out."""
