"""Test records and test streams that all targets share."""
