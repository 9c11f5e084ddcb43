"""The report of `evaluate`: its measurements, its summary and its figures."""
