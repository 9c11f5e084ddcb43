"""Recordings of pulses: reading, validating, inspecting and saving them."""

from pulsesmith.data.recording import LABELLED_FILE, RECORDING_FILE, Recording
from pulsesmith.data.run import Run, read
from pulsesmith.data.units import format_rate, parse_rate

__all__ = ["LABELLED_FILE", "RECORDING_FILE", "Recording", "Run", "format_rate", "parse_rate", "read"]
