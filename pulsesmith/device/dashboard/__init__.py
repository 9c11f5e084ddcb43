"""The live page of `monitor`."""
