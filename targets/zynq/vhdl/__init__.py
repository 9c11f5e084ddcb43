"""The target `vhdl`, with its simulation and synthesis."""
