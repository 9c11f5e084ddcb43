"""The VHDL stages from a record to its result."""
