"""The host side of an instrument."""
