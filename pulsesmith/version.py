"""The package version."""

VERSION = "0.3.0"
