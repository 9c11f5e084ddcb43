"""The front end, which triggers on a continuous stream of ADC words, and its reference implementation."""
