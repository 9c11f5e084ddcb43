"""The definitions of the messages, their framing, and the page that documents them."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsesmith.model.results import EVENT
from pulsesmith.protocol import messages
from pulsesmith.protocol.description import Description
from pulsesmith.protocol.framing import FrameDecoder, encode_frame
from pulsesmith.protocol.messages import Command, Layout
from tests.support.paths import ROOT

LAYOUTS = [value for value in vars(messages).values() if isinstance(value, Layout) and value.fields]
PAGE = (ROOT / "docs/protocol.md").read_text("utf-8")


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_layout_has_no_padding_in_c_and_is_documented(layout):
    assert np.dtype(layout.dtype.descr, align=True).itemsize == layout.size
    fields = ", ".join(
        f"{field_type.replace('uint', 'u').replace('int', 'i')} {name}" for name, field_type in layout.fields.items()
    )
    assert f"| `{layout.name}` | {fields} |" in PAGE


def test_event_entry_is_the_word_of_the_fpga_cores():
    assert messages.EVENT_ENTRY.dtype == EVENT


def test_page_documents_every_code_and_key():
    for command in Command:
        structures = [f"`{layout.name}`" if layout.fields else "" for layout in (command.request, command.response)]
        assert re.search(rf"\| {command.code} \| {command.name} \| ?{structures[0]}[^|]*\| ?{structures[1]}", PAGE)
    for member in (*messages.StatusCode, *messages.MarkerKey):
        assert f"| {member.value} | {member.name} |" in PAGE
    assert all(f"`{key}`" in PAGE for key in Description.model_fields)


def test_page_shows_a_valid_frame():
    header = messages.HEADER.pack(version=1, code=Command.IDENTIFY.code, session=0x12345678, sequence=1)
    assert header.hex(" ") in PAGE
    assert encode_frame(header).hex(" ") in PAGE


@given(st.binary(min_size=1, max_size=600), st.binary(max_size=20), st.data())
def test_decoder_recovers_after_noise_at_any_split(payload, noise, data):
    line, decoder = noise + encode_frame(payload), FrameDecoder()
    split_index = data.draw(st.integers(0, len(line)))
    payloads = decoder.decode_bytes(line[:split_index]) + decoder.decode_bytes(line[split_index:])
    assert [candidate for candidate in payloads if candidate] == [payload]


def test_decoder_rejects_every_changed_dropped_and_repeated_byte():
    frame = encode_frame(bytes(range(256)) + bytes(5))
    for index in range(1, len(frame) - 1):
        for replacement in (b"", frame[index : index + 1] * 2, bytes([frame[index] ^ 1 << index % 8])):
            assert set(FrameDecoder().decode_bytes(frame[:index] + replacement + frame[index + 1 :])) == {None}
