"""The targets `hls` and `hls4ml`."""
