"""The Red Pitaya station: a VHDL core behind each ADC input, and the instrument that serves them."""
