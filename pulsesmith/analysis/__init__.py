"""Physics results from classified events: rates, spectra and the energy calibration."""
