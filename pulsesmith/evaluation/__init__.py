"""Model evaluation: data splits, the floating-point reference, metrics, conventional methods and the report."""
