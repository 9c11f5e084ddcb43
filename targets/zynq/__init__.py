"""Cores for the programmable logic of a Zynq: VHDL and HLS C++, with a block design and a driver for each board."""
