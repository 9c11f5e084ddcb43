"""Measurements behind the documented figures. Run one as `python -m benchmarks.NAME` from the root of the clone."""
