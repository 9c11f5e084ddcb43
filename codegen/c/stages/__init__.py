"""The C emitters, one module for each kind of stage."""
