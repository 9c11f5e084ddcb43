"""Tektronix .wfm files of versions 1 to 3, with FastFrame, and .isf files."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers.base import Block, DataFile, Format
from pulsesmith.data.readers.oscilloscopes.segments import Segments, compute_sample_rate, scale_codes, unpack_fields
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError

_WFM_SIGNATURE = re.compile(rb"(\x0f\x0f|\xf0\xf0):WFM#(\d{3})")
# By version: the offsets of the vertical dimension, the horizontal dimension and the first frame's time stamp.
_WFM_OFFSETS = {1: (166, 478, 766), 2: (168, 480, 768), 3: (168, 488, 784)}
_WFM_SAMPLE_TYPES = ("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")
_WFM_OTHER_DATA_TYPES = {3: "pixel map", 5: "waveform database", 6: "digital waveform"}
_TIME_STAMP_BYTES, _CURVE_INFO_BYTES = 24, 30

_ISF_SIGNATURE = re.compile(rb"[\s;]*:?(WFM(P|PRE|O|OUTP|OUTPRE):|BYT_NR? \d)", re.IGNORECASE)
_ISF_CURVE = re.compile(rb":?CURVE? +#([1-9])(\d+)", re.IGNORECASE)
_ISF_FIELD = re.compile(r'(\w+) +("[^"]*"|[^;]*)')
_ISF_ENVELOPE = re.compile(r"\b(PT_F|COMP)\w* +(COMPOSITE_)?ENV")
_ISF_SAMPLE_KINDS = {"RI": "i", "RP": "u", "FP": "f"}
_ISF_MAX_HEADER_BYTES = 4096


def _read_wfm(file: DataFile) -> Iterator[Block]:
    header, byte_order = file.head, "<" if file.head[0] == 0x0F else ">"
    if (version := int(header[7:10])) not in _WFM_OFFSETS:
        raise PulsesmithError(f"the Tektronix .wfm version is {version}; the supported versions are 1 to 3")
    vertical_offset, horizontal_offset, time_stamp_offset = _WFM_OFFSETS[version]
    sample_bytes, curve_offset = unpack_fields(f"{byte_order}BI", header, 15)
    frame_count = unpack_fields(f"{byte_order}I", header, 72)[0] + 1
    data_type, summary_frame_type = unpack_fields(f"{byte_order}I28xH", header, 122)
    gain, offset, sample_format, storage_type = unpack_fields(f"{byte_order}2d56x2I", header, vertical_offset)
    period, horizontal_unit = unpack_fields(f"{byte_order}d12x2s", header, horizontal_offset)
    data_start, data_stop, *buffer_ends = unpack_fields(
        f"{byte_order}4I", header, time_stamp_offset + _TIME_STAMP_BYTES + 14
    )
    if data_type in _WFM_OTHER_DATA_TYPES or storage_type == 1 or horizontal_unit == b"Hz":
        content = _WFM_OTHER_DATA_TYPES.get(data_type, "peak-detect trace" if storage_type == 1 else "spectrum")
        raise PulsesmithError(f"the file is a Tektronix {content}: save an analog channel in sample mode")
    if sample_format >= len(_WFM_SAMPLE_TYPES) or int(_WFM_SAMPLE_TYPES[sample_format][1]) != sample_bytes:
        raise PulsesmithError(
            f"the Tektronix header is corrupt: format {sample_format} with {sample_bytes}-byte samples"
        )
    header_bytes = time_stamp_offset + frame_count * (_TIME_STAMP_BYTES + _CURVE_INFO_BYTES)
    if not header_bytes <= curve_offset <= file.size or (data_stop - data_start) % sample_bytes:
        raise PulsesmithError(
            f"the file is truncated or corrupt: {frame_count:,} frames cannot start at byte {curve_offset:,}"
        )
    template = _read_time_stamps(file, byte_order, time_stamp_offset, frame_count)
    # The summary frame is the average or the envelope of the others, and comes last.
    frame_count -= version > 1 and summary_frame_type in (1, 2) and frame_count > 1
    dtype, length = np.dtype(byte_order + _WFM_SAMPLE_TYPES[sample_format]), (data_stop - data_start) // sample_bytes
    segments = Segments(dtype, curve_offset + data_start, length, frame_count, max(data_stop, *buffer_ends))
    for block in segments.read_blocks(file, replace(template, sample_rate_hz=compute_sample_rate(period))):
        yield scale_codes(file, block, gain, offset)


def _read_time_stamps(file: DataFile, byte_order: str, offset: int, frame_count: int) -> Block:
    """Return a block without samples that has each frame's trigger time, if the file has plausible ones."""
    dtype = np.dtype([("trigger_position", "V12"), ("fraction", f"{byte_order}f8"), ("second", f"{byte_order}u4")])
    first_stamp = np.fromfile(file.binary_path, dtype, 1, offset=offset)
    later_stamps = np.fromfile(
        file.binary_path, dtype, frame_count - 1, offset=offset + _TIME_STAMP_BYTES + _CURVE_INFO_BYTES
    )
    stamps = np.concatenate([first_stamp, later_stamps])
    epoch, fractions = int(first_stamp["second"][0]), stamps["fraction"]
    seconds = stamps["second"].astype(np.int64) - epoch
    if not (epoch or fractions.any()) or not ((np.abs(seconds) < 10**6) & (np.abs(fractions) < 10**6)).all():
        return Block(np.empty(0))
    times = seconds * PICOSECONDS["s"] + np.rint(fractions * PICOSECONDS["s"]).astype(np.int64)
    return Block(np.empty(0), times_ps=times, epoch=epoch)


def _read_isf(file: DataFile) -> Iterator[Block]:
    """Yield the blocks of an .isf file, which has one preamble and one curve for each channel."""
    offset, header, has_samples = 0, file.head[:_ISF_MAX_HEADER_BYTES], False
    while _ISF_SIGNATURE.match(header):
        if not (curve := _ISF_CURVE.search(header)):
            raise PulsesmithError(
                f"the Tektronix .isf preamble at byte {offset:,} has no binary CURVE: the file is truncated, or "
                "is in ASCII"
            )
        digit_count = int(curve[1])
        byte_count, offset = int(curve[2][:digit_count]), offset + curve.start(2) + digit_count
        preamble = header[: curve.start()].decode("latin-1").upper()
        # The MSO2000 and DPO2000 save each channel's envelope after its samples.
        if not (has_samples and _ISF_ENVELOPE.search(preamble)):
            yield from _read_isf_curve(file, preamble, offset, byte_count)
            has_samples = True
        offset += byte_count
        header = np.fromfile(file.binary_path, np.uint8, _ISF_MAX_HEADER_BYTES, offset=offset).tobytes()
    if re.search(rb"[^ -~\s]", header.rstrip(b"\0")):  # Further command responses may follow.
        raise PulsesmithError(f"the file is corrupt at byte {offset:,}: no Tektronix preamble follows the curve")


def _read_isf_curve(file: DataFile, preamble: str, offset: int, byte_count: int) -> Iterator[Block]:
    fields = _ISF_FIELD.findall(preamble)

    def get_field(abbreviation: str, default: str = "") -> str:
        """Return the last value whose key starts with `abbreviation`, or `default`."""
        return next((value.strip('" ') for key, value in fields[::-1] if key.startswith(abbreviation)), default)

    if _ISF_ENVELOPE.search(preamble) or get_field("XUN") == "HZ":
        raise PulsesmithError(
            f"the curve at byte {offset:,} is a Tektronix peak-detect trace or spectrum: save an analog channel "
            "in sample mode"
        )
    try:
        byte_order = "<" if get_field("BYT_O") == "LSB" else ">"
        dtype = np.dtype(f"{byte_order}{_ISF_SAMPLE_KINDS[get_field('BN_F', 'RI')]}{int(get_field('BYT_N')) % 16}")
        period, gain = float(get_field("XIN")), float(get_field("YMU"))
        offset_volts = float(get_field("YZE", "0")) - gain * float(get_field("YOF", "0"))
    except (KeyError, TypeError, ValueError) as error:
        raise PulsesmithError(
            f"the Tektronix preamble lacks a valid BYT_NR, BN_FMT, XINCR or YMULT ({error})"
        ) from error
    source = re.match(r"CH(\d)\b", get_field("WFI"))
    template = Block(
        np.empty(0), Channel(int(source[1])) if source else None, sample_rate_hz=compute_sample_rate(period)
    )
    for block in Segments(dtype, offset, byte_count // dtype.itemsize, 1, byte_count).read_blocks(file, template):
        yield scale_codes(file, block, gain, offset_volts)


WFM = Format("Tektronix .wfm", lambda file: bool(_WFM_SIGNATURE.match(file.head)), _read_wfm)
ISF = Format("Tektronix .isf", lambda file: bool(_ISF_SIGNATURE.match(file.head)), _read_isf)
