"""The formats of CAEN CoMPASS and WaveDump."""
