"""Calibration of the cut, the rejection rules and the front end of a fitted model."""
