"""Dense layers in VHDL."""
