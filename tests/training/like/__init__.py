"""Tests of `train --like`."""
