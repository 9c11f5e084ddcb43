"""The energy calibration from the spectra of gamma sources."""
