import pytest

from pulsesmith.evaluation.formatting import format_percent


@pytest.mark.parametrize(
    ("fraction", "expected_text"),
    [(0.00031, "0.031%"), (0.57, "57%"), (0.9993, "99.930%"), (0.99999, "99.9990%"), (None, "\N{EN DASH}")],
)
def test_percent_has_two_significant_digits_from_nearest_limit(fraction, expected_text):
    assert format_percent(fraction) == expected_text
