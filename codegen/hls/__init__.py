"""The HLS C++ back end."""
