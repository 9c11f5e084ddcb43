"""The VHDL emitters of the feature stages."""
