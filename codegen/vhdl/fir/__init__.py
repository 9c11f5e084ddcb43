"""The FIR correlators in VHDL."""
