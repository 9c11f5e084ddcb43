"""Text tables with one record in each row."""
