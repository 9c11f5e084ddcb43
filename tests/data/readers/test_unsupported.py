"""Tests of formats that are recognised but unsupported."""

import struct

import pytest

import pulsesmith as ps
from tests.support.reading import RECORDS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        (b"LArI", "Struck"),
        (b"\xa5\xa5\x38\0DS2072A", "Rigol .wfm"),
        (b"RG01" + struct.pack("<3I", 4168, 1, 144), "MSO5074"),
        (b"\x28\xb5\x2f\xfd", "Zstandard"),
        (b"\x0f\x0f:WFM#009", "Tektronix .wfm"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"record_length": 64}, {"stream": True, "sample_type": "uint16"}])
def test_unsupported_signature_is_not_read_as_samples(read_content, signature, name, options):
    with pytest.raises(ps.PulsesmithError, match=name) as error:
        read_content(signature + RECORDS.tobytes(), **options)
    assert "--record-length" not in str(error.value)
