"""Tests of parsing and formatting sample rates."""

import numpy as np
import pytest

from pulsesmith.data import format_rate, parse_rate
from pulsesmith.errors import PulsesmithError


@pytest.mark.parametrize(
    ("value", "rate_hz", "expected_text"),
    [
        ("100MHz", 1e8, "100 MS/s"),
        (" 250 ms/s", 2.5e8, "250 MS/s"),
        ("1e8", 1e8, "100 MS/s"),
        ("4 GS/s", 4e9, "4 GS/s"),
        ("62.5MSPS", 6.25e7, "62.5 MS/s"),
        ("11.1 KHZ", 11_100, "11.1 kS/s"),
        (1e4, 1e4, "10 kS/s"),
    ],
)
def test_parse_and_format_rate(value, rate_hz, expected_text):
    assert (parse_rate(value), format_rate(rate_hz)) == (rate_hz, expected_text)


@pytest.mark.parametrize(
    "value", ["", "fast", "0MHz", "-1", "4 ns", "1e999", "1,000 MHz", "250", 250, 0, np.nan, np.inf]
)
def test_parse_rate_rejects_invalid_values(value):
    with pytest.raises(PulsesmithError, match=r"not a sample rate|give its unit"):
        parse_rate(value)
