"""Signal processing on records of ADC codes."""
