"""The coding of a stream's words."""

import numpy as np
import pytest

from pulsesmith.model import Adc, Coding


@pytest.mark.parametrize(
    ("adc", "coding", "words", "codes"),
    [
        (Adc(bits=12, signed=False), Coding(), [0xF123, 0x0FFF], [0x123, 4095]),
        (Adc(bits=12, signed=True), Coding(), [0x0FFF, 0xF7FF], [-1, 2047]),
        (Adc(bits=12, signed=True), Coding(invert_msb=True), [0x800, 0], [0, -2048]),
        (Adc(bits=14, signed=False), Coding(shift=2, invert_msb=True), [0x8003, 0x7FFC], [0, 16383]),
    ],
)
def test_coding_decodes_and_encodes_words(adc, coding, words, codes):
    assert coding.decode_words(np.array(words, np.uint16), adc).tolist() == codes
    assert coding.decode_words(coding.encode_codes(np.array(codes), adc).view(np.int16), adc).tolist() == codes
