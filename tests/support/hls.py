"""Helpers of the HLS and hls4ml tests."""


def assert_bit_exact(verification):
    """Assert that the result of `verify` has no mismatch and no self-test failure."""
    assert (verification.first_mismatch, verification.selftest_failures, verification.bit_exact) == (None, 0, True)
