"""Encoders of the same pulses in every supported format, for tests and benchmarks. Event n is at n + 1 microseconds."""

import bz2
import gzip
import io
import struct
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Records

MILLIVOLTS_PER_CODE = 0.122


def make_times_ps(event_count: int) -> NDArray[np.int64]:
    """Return the time stamps of `event_count` events, in picoseconds."""
    return np.arange(1, event_count + 1, dtype=np.int64) * 10**6


def pack_records(*fields: tuple[str, ArrayLike], samples: NDArray[Any]) -> bytes:
    """Return binary records of the header `fields`, each a type and its values, followed by `samples`."""
    field_dtypes = [(f"f{index}", dtype) for index, (dtype, _) in enumerate(fields)]
    table = np.zeros(len(samples), [*field_dtypes, ("samples", samples.dtype, samples.shape[1:])])
    for index, (_, values) in enumerate(fields):
        table[f"f{index}"] = values
    table["samples"] = samples
    return table.tobytes()


def encode_compass(
    records: Records,
    channel: ArrayLike = 0,
    board: ArrayLike = 0,
    flags: ArrayLike = 0x4000,
    contents: int = 0xD,
    header: bool = True,
    version_1_flags: str | None = None,
) -> bytes:
    """Return a CoMPASS binary file of `records`, with each event's `channel`, `board` and `flags`.

    `contents` is the low four bits of the version 2 header, which `header` includes. A type in `version_1_flags`
    selects version 1.
    """
    energy = np.arange(len(records)) * 37 % 4000 + 300
    energies = [("<u2", energy), ("<f8", energy * 1.1), ("<u2", energy // 3)]
    fields: list[tuple[str, ArrayLike]] = [("<u2", board), ("<u2", channel), ("<u8", make_times_ps(len(records)))]
    fields += [*(field for bit, field in enumerate(energies) if contents >> bit & 1), (version_1_flags or "<u4", flags)]
    if not contents & 8:
        records = records[:, :0]
    else:
        fields += [("<u4", records.shape[1])] if version_1_flags else [("u1", 1), ("<u4", records.shape[1])]
    start = (0xCAE0 | contents).to_bytes(2, "little") if header and not version_1_flags else b""
    return start + pack_records(*fields, samples=records.astype("<u2"))


def encode_wavedump_1(
    records: Records, dtype: str = "<u2", header_word_count: int = 6, channel: int = 0, tags: Any = None
) -> bytes:
    """Return a WaveDump 1 binary file of `records` as `dtype`, with `header_word_count` header words in each event."""
    samples, event_indices = records.astype(dtype), np.arange(len(records))
    if dtype == "<f4":
        samples += np.float32(0.4) * np.sin(np.arange(records.shape[1], dtype=np.float32))
    tags = make_times_ps(len(records)) // 8000 if tags is None else tags
    fields: list[ArrayLike] = [
        4 * header_word_count + samples[:1].nbytes,
        31,
        0,
        channel,
        event_indices,
        tags,
        0x7FFF,
        event_indices % 1024,
    ]
    return pack_records(*(("<u4", field) for field in fields[:header_word_count]), samples=samples)


def encode_wavedump_2(records: Records, channel_count: int = 1, step: float = 1) -> bytes:
    """Return a WaveDump 2 file with `records`, scaled by `step`, in the last of `channel_count` channels."""
    waveforms = np.stack([records[::-1]] * (channel_count - 1) + [records], axis=1) * step
    fields: list[tuple[str, ArrayLike]] = [
        ("<u4", np.arange(len(records))),
        ("<u8", make_times_ps(len(records)) // 8000),
    ]
    fields += [("<u4", records.shape[1]), ("<u8", 4), *[("<i4", channel_count)] * (channel_count > 1)]
    return pack_records(*fields, samples=waveforms.astype("<f4"))


def _encode_lines(lines: Iterable[str], line_ending: str = "\n") -> bytes:
    return "".join(line + line_ending for line in lines).encode()


def _join_values(values: NDArray[Any], separator: str) -> str:
    return separator.join(map(str, values.tolist()))


def encode_table(records: Records) -> bytes:
    """Return a CSV table of `records` with index, time and energy columns."""
    header = ",".join(f"s{index}" for index in range(records.shape[1]))
    rows = (
        f"{index},{index + 1},{_join_values(record, ',')},{index * 37 % 900 / 7:.2f}"
        for index, record in enumerate(records)
    )
    return _encode_lines([f",time_us,{header},Energy", *rows])


def encode_compass_csv(
    records: Records, has_header: bool = True, has_probe_code: bool = True, has_calibrated_energy: bool = False
) -> bytes:
    """Return a CoMPASS CSV file of `records`. The flags select the header row and the optional columns."""
    calibrated_name, calibrated_cell = ("CALIB_ENERGY;", "661.7;") if has_calibrated_energy else ("", "")
    probe_name, probe_cell = ("PROBE_CODE;", "1;") if has_probe_code else ("", "")
    names = f"BOARD;CHANNEL;TIMETAG;ENERGY;{calibrated_name}ENERGYSHORT;FLAGS;{probe_name}SAMPLES"
    rows = (
        f"0;0;{time};812;{calibrated_cell}640;0x4000;{probe_cell}{_join_values(record, ';')}"
        for time, record in zip(make_times_ps(len(records)), records, strict=True)
    )
    return _encode_lines([*[names] * has_header, *rows])


def encode_wavedump_text(records: Records, has_headers: bool = True, is_x742: bool = False) -> bytes:
    """Return a WaveDump 1 ASCII file of `records`, with or without headers, optionally of an x742."""

    def format_event(event_number: int, record: Records) -> str:
        header = (
            f"Record Length: {len(record)}\nBoardID: 31\nChannel: 0\nEvent Number: {event_number}\nPattern: 0x0000\n"
            f"Trigger Time Stamp: {125 * (event_number + 1)}\nDC offset (DAC): 0x7FFF\n"
            + "Start Index Cell: 562\n"
            * is_x742
        )
        return header * has_headers + _join_values(record + 0.25 if is_x742 else record, "\n")

    return _encode_lines(format_event(event_number, record) for event_number, record in enumerate(records))


def encode_lago(records: Records, column_count: int = 2) -> bytes:
    """Return a LAGO file with `records` in the first of `column_count` columns. The time starts at 01:00:00."""
    rate, row_template = (125, "{:5d}    -3") if column_count == 2 else (40, "{} 50 51")
    lines = ["# v 5", "# #", "# x c T1 100", f"# x f {rate * 10**6}", "# x h 01:00:00 02/01/2020 1577926800"]
    for event_number, record in enumerate(records.tolist(), 1):
        lines += [*map(row_template.format, record), f"# t 1 {event_number * rate}", f"# c {event_number}"]
    return _encode_lines(lines)


def encode_lecroy_csv(records: Records) -> bytes:
    """Return a LeCroy CSV sequence of `records`, in volts."""
    event_count, length = records.shape
    lines = [
        "LECROYWS4054HD,1,Waveform",
        f"Segments,{event_count},SegmentSize,{length}",
        "Segment,TrigTime,TimeSinceSegment1",
    ]
    lines += [f"#{index + 1},01-Feb-2026 00:00:00,{(index + 1) * 1e-6:g}   " for index in range(event_count)]
    times = [f"{(index - 24.3) * 4e-9:.6g}" for index in range(length)]
    volts = (records * (MILLIVOLTS_PER_CODE / 1000)).tolist()
    rows = (f"{time},{value:.9g}" for record in volts for time, value in zip(times, record, strict=True))
    return _encode_lines([*lines, "Time,Ampl", *rows], "\r\n").removesuffix(b"\r\n")


def encode_picoscope(record: Records) -> bytes:
    """Return a PicoScope CSV capture of `record`, in millivolts."""
    rows = (
        f"{(index - 24) * 0.004:.8f},{code * MILLIVOLTS_PER_CODE:.8f}" for index, code in enumerate(record.tolist())
    )
    return _encode_lines(["Time,Channel A", "(us),(mV)", "", *rows], "\r\n")


def capture_bytes(write_file: Callable[[io.BytesIO], object]) -> bytes:
    """Return the bytes that `write_file` writes to a stream."""
    stream = io.BytesIO()
    write_file(stream)
    return stream.getvalue()


def encode_npy(array: ArrayLike) -> bytes:
    """Return an .npy file of `array`."""
    return capture_bytes(lambda stream: np.save(stream, array))


def encode_hdf5(records: Records, layout: str = "generic") -> bytes:
    """Return an HDF5 file of `records` in the `layout` generic, matlab, lh5 or flattened."""
    import h5py

    def write_file(stream: io.BytesIO) -> None:
        with h5py.File(stream, "w", userblock_size=512 * (layout == "matlab")) as file:
            if layout == "matlab":
                file["pulses"] = records.T.astype(float)
                file["time_ps"] = make_times_ps(len(records))[np.newaxis]
            elif layout == "generic":
                file.create_dataset("run/adc", data=records, compression="gzip", chunks=(min(16, len(records)), 8))
                file["run/time_ns"], file.attrs["sample_rate_hz"] = make_times_ps(len(records)) // 1000, 250e6
            else:
                raw = file.create_group("ch000/raw")
                raw["timestamp"], raw["waveform/dt"] = make_times_ps(len(records)) / 1e12, np.full(len(records), 4.0)
                raw["timestamp"].attrs["units"], raw["waveform/dt"].attrs["units"] = "s", "ns"
                if layout == "lh5":
                    raw["waveform/values"] = records
                else:
                    raw["waveform/values/flattened_data"] = records.ravel()
                    raw["waveform/values/cumulative_length"] = records.shape[1] * np.arange(1, len(records) + 1)

    data = capture_bytes(write_file)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + data[128:] if layout == "matlab" else data


def encode_matlab(records: Records, **options: object) -> bytes:
    """Return a MATLAB file of `records`. `options` are passed to `savemat`."""
    from scipy.io import savemat

    variables = {"pulses": records.astype(float), "fs": 250e6, "time_us": make_times_ps(len(records)) / 1e6}
    return capture_bytes(lambda stream: savemat(stream, variables, **options))


def encode_root(records: Records, layout: str = "tree") -> bytes:
    """Return a ROOT file of `records` in the `layout` tree, rntuple or compass."""
    import awkward as ak  # type: ignore[import-untyped]
    import uproot

    event_count, rows = len(records), ak.from_regular(ak.Array(records.astype(np.int16)))
    branches = {"adc": records, "time_ps": make_times_ps(event_count)}
    if layout == "compass":
        branches = {
            "Channel": np.zeros(event_count, np.uint16),
            "Timestamp": make_times_ps(event_count).astype(np.uint64),
        }
        branches |= {"Flags": np.full(event_count, 0x4000, np.uint32), "Samples": rows}
    with tempfile.TemporaryDirectory() as directory:
        with uproot.recreate(path := Path(directory, "run.root")) as file:
            if layout == "rntuple":
                file.mkrntuple("events", branches | {"adc": rows})
            else:
                file.mktree("Data_R" if layout == "compass" else "events", branches)
        return path.read_bytes()


def encode_lecroy_trc(
    records: Records, byte_order: str = "<", dtype: str = "i2", channel: int = 1, gain: float = 1e-4
) -> bytes:
    """Return a LeCroy .trc sequence or capture of `records`. The first trigger is 1 microsecond after midnight."""
    samples, descriptor = records.astype(byte_order + dtype), bytearray(346)
    triggers = np.c_[np.arange(len(records)) * 1e-6, np.zeros(len(records))].astype(f"{byte_order}f8").tobytes()
    triggers *= len(records) > 1
    descriptor[:26] = b"WAVEDESC".ljust(16, b"\0") + b"LECROY_2_3"
    sizes = 346, 0, 0, len(triggers), 0, 0, samples.nbytes
    struct.pack_into(f"{byte_order}2H7I", descriptor, 32, samples.itemsize - 1, byte_order == "<", *sizes)
    struct.pack_into(f"{byte_order}I24xI8x2f12xf", descriptor, 116, samples.size, len(records), gain, 0.05, 4e-9)
    struct.pack_into(f"{byte_order}d4BH34xH", descriptor, 296, 1e-6, 0, 0, 1, 2, 2026, channel - 1)
    body = bytes(descriptor) + triggers + samples.tobytes()
    return b"".join([b"#9%09d" % len(body), body])


def encode_tektronix_wfm(
    records: Records, version: int = 3, byte_order: str = "<", has_summary_frame: bool = False
) -> bytes:
    """Return a Tektronix .wfm file of `records`. Each frame has 16 samples of padding on both sides."""
    frames = np.concatenate([records, records[:1]]) if has_summary_frame else records
    samples = np.pad(frames, ((0, 0), (16, 16)), constant_values=999).astype(f"{byte_order}i2")
    frame_bytes, vertical_offset = samples[0].nbytes, 166 if version == 1 else 168
    dimension_bytes = (160, 136) if version == 3 else (156, 132)
    horizontal_offset = vertical_offset + 2 * dimension_bytes[0]
    header = bytearray(horizontal_offset + 2 * dimension_bytes[1] + 24)
    stamps = [
        struct.pack(f"{byte_order}12xdI", time / 1e12, 86_400 * 20_000) for time in make_times_ps(len(frames)).tolist()
    ]
    curve_info = struct.pack(f"{byte_order}10x5I", 0, 32, frame_bytes - 32, frame_bytes, frame_bytes)
    frame_headers = b"".join([stamps[0], curve_info, *stamps[1:], curve_info * (len(frames) - 1)])
    header[:10] = (b"\x0f\x0f" if byte_order == "<" else b"\xf0\xf0") + b":WFM#%03d" % version
    struct.pack_into(f"{byte_order}BI52xI", header, 15, 2, len(header) + len(frame_headers), len(frames) - 1)
    struct.pack_into(f"{byte_order}I38xI20xIH", header, 78, len(frames) > 1, 1, len(frames), 0)
    struct.pack_into(f"{byte_order}I24xIH", header, 122, 2, len(frames), has_summary_frame)
    struct.pack_into(f"{byte_order}2d", header, vertical_offset, 1e-4, -0.05)
    struct.pack_into(f"{byte_order}d", header, horizontal_offset, 4e-9)
    return bytes(header) + frame_headers + samples.tobytes() + bytes(8)


def encode_tektronix_isf(records: Records, channel: int = 1) -> bytes:
    """Return a Tektronix .isf file of `channel`, with one capture of the concatenated `records`."""
    data = records.astype(">i2").tobytes()
    preamble = (
        f':WFMP:NR_P {records.size};:WFMP:BYT_N 2;BIT_N 16;ENC BIN;BN_F RI;BYT_O MSB;WFI "Ch{channel}, DC coupling";'
        f'PT_F Y;XUN "s";XIN 4.0000E-9;YUN "V";YMU 100.0000E-6;YOF 500.0;YZE 0.0E+0;:CURV #{len(str(len(data)))}'
    )
    return f"{preamble}{len(data)}".encode() + data


def encode_keysight_bin(records: Records, labels: tuple[str, ...] = ("1",), signature: bytes = b"AG10") -> bytes:
    """Return a segmented Keysight .bin file in volts.

    The last of `labels` has `records`, and the others their reverse.
    """
    size_field, waveforms = "Q" if signature.endswith(b"03") else "I", []
    for label in labels:
        volts = (records[:: 1 if label == labels[-1] else -1] * (MILLIVOLTS_PER_CODE / 1000)).astype("<f4")
        for index, record in enumerate(volts, 1):
            fields = 140, 1, 1, len(record), 4e-9, 2, 1, label.encode(), index * 1e-6, index
            buffer_header = struct.Struct(f"<I2H{size_field}")
            waveforms.append(
                struct.pack("<4I16xd8x2I56x16sdI", *fields)
                + buffer_header.pack(buffer_header.size, 1, 4, record.nbytes)
                + record.tobytes()
            )
    body = b"".join(waveforms)
    return signature + struct.pack(f"<{size_field}I", len(body) + 12, len(waveforms)) + body


def encode_drs4(records: Records, boards: tuple[int, ...] = (2711,), channels: tuple[int, ...] = (1,)) -> bytes:
    """Return a DRS4 file of `records`, tiled to 1,024 samples.

    Channel n has n - 1 added; event n is at n milliseconds.
    """
    samples = np.tile(records, 1024 // records.shape[1]).astype("<u2")
    widths = np.resize(np.array([0.4, 0.6], "<f4"), 1024).tobytes()
    chunks = [b"DRS2TIME"]
    for board in boards:
        chunks += [struct.pack("<2sH", b"B#", board), *(b"C%03d" % channel + widths for channel in channels)]
    for index, record in enumerate(samples):
        chunks.append(struct.pack("<4sI8H", b"EHDR", index + 1, 2026, 2, 1, 0, 0, *divmod(index % 60_000, 1000), 0))
        for board in boards:
            chunks.append(struct.pack("<2sH2sH", b"B#", board, b"T#", index % 1024))
            chunks += [b"C%03d" % channel + bytes(4) + (record + channel - 1).tobytes() for channel in channels]
    return b"".join(chunks)


def encode_abcd(records: Records, channel: int = 2, trace_count: int = 1) -> bytes:
    """Return an ABCD .adw file of `records` in `channel`, with `trace_count` additional traces."""
    samples = np.pad(records.astype("<u2").view("u1"), ((0, 0), (0, trace_count * records.shape[1])))
    fields = ("<u8", make_times_ps(len(records))), ("u1", channel), ("<u4", records.shape[1]), ("u1", trace_count)
    return pack_records(*fields, samples=samples)


def encode_wav(frames: NDArray[Any]) -> bytes:
    """Return a WAV file of `frames` at 250 MS/s."""
    from scipy.io import wavfile

    return capture_bytes(lambda stream: wavfile.write(stream, 250_000_000, frames))


def encode_tdms(records: Records) -> bytes:
    """Return a TDMS file with one channel of the concatenated `records`, in segments of 16 records."""
    from nptdms import ChannelObject, TdmsWriter

    def write_file(stream: io.BytesIO) -> None:
        with TdmsWriter(stream) as writer:
            for start in range(0, len(records), 16):
                samples = records[start : start + 16].astype(np.int16).ravel()
                writer.write_segment([ChannelObject("run", "Dev1/ai3", samples, {"wf_increment": 4e-9})])

    return capture_bytes(write_file)


def encode_parquet(records: Records, has_lists: bool = True) -> bytes:
    """Return a Parquet table of `records`, in a list column if `has_lists`, or else in numbered columns."""
    import pyarrow as pa
    from pyarrow import parquet

    columns = {"time_ps": make_times_ps(len(records))}
    if has_lists:
        columns["adc"] = pa.ListArray.from_arrays(np.arange(len(records) + 1) * records.shape[1], records.ravel())
    else:
        columns |= {f"s{index}": column for index, column in enumerate(records.T)}
    return capture_bytes(partial(parquet.write_table, pa.table(columns, metadata={"sample_rate_hz": "250e6"})))


def encode_tektronix_mat(records: Records) -> bytes:
    """Return a Tektronix .mat file of `records`: FastFrame, or one capture."""
    from scipy.io import savemat

    variables = {"data": records.T * (MILLIVOLTS_PER_CODE / 1000), "time": np.arange(records.shape[1]) * 4e-9}
    metadata = {"sampleInterval": 4e-9, "waveformSource": "CH3", "verticalUnits": "V", "recordLength": records.shape[1]}
    return capture_bytes(lambda stream: savemat(stream, variables | metadata, oned_as="column"))


class Writer(NamedTuple):
    """An encoder and the read options of its output.

    The pulses have 12 bits at 250 MS/s, unless the format sets a rate.
    """

    write: Callable[[Records], bytes]
    options: ReadOptions = {}  # noqa: RUF012
    has_times: bool = True
    is_truncatable: bool = True
    """Whether the records before a truncation can be read."""


def _make_container_writer(write: Callable[[Records], bytes], has_times: bool = True) -> Writer:
    return Writer(write, has_times=has_times, is_truncatable=False)


def list_binary_formats(record_length: int) -> dict[str, Writer]:
    """Return the writers of the binary formats, for records of `record_length` samples."""
    return {
        "CoMPASS v2": Writer(encode_compass),
        "CoMPASS v2, calibrated": Writer(partial(encode_compass, contents=0xF)),
        "CoMPASS v2, no header": Writer(partial(encode_compass, header=False)),
        "CoMPASS v1": Writer(partial(encode_compass, version_1_flags="<u4")),
        "CoMPASS v1, 16 flags": Writer(partial(encode_compass, version_1_flags="<u2")),
        "CoMPASS v1, no short gate": Writer(partial(encode_compass, version_1_flags="<u4", contents=9)),
        "WaveDump 1": Writer(encode_wavedump_1),
        "WaveDump 1, x742, 6 words": Writer(partial(encode_wavedump_1, dtype="<f4"), has_times=False),
        "WaveDump 1, x742, 8 words": Writer(
            partial(encode_wavedump_1, dtype="<f4", header_word_count=8), has_times=False
        ),
        "WaveDump 1, no headers": Writer(
            partial(encode_wavedump_1, header_word_count=0), {"record_length": record_length}, False
        ),
        "WaveDump 1, x742, no headers": Writer(
            partial(encode_wavedump_1, dtype="<f4", header_word_count=0), {"record_length": record_length}, False
        ),
        "WaveDump 2": Writer(encode_wavedump_2),
        "WaveDump 2, 3 channels in mV": Writer(
            partial(encode_wavedump_2, channel_count=3, step=MILLIVOLTS_PER_CODE), {"channel": 2}
        ),
        "npy": Writer(encode_npy, has_times=False),
        "npz": _make_container_writer(
            lambda records: capture_bytes(lambda stream: np.savez_compressed(stream, x=records)), False
        ),
        "HDF5": _make_container_writer(encode_hdf5),
        "LH5": _make_container_writer(partial(encode_hdf5, layout="lh5")),
        "LH5, flattened": _make_container_writer(partial(encode_hdf5, layout="flattened")),
        "MATLAB 4": _make_container_writer(partial(encode_matlab, format="4")),
        "MATLAB 5": _make_container_writer(encode_matlab),
        "MATLAB 7": _make_container_writer(partial(encode_matlab, do_compression=True)),
        "MATLAB 7.3": _make_container_writer(partial(encode_hdf5, layout="matlab")),
        "ROOT tree": _make_container_writer(encode_root),
        "ROOT RNTuple": _make_container_writer(partial(encode_root, layout="rntuple")),
        "CoMPASS ROOT": _make_container_writer(partial(encode_root, layout="compass")),
        "LeCroy .trc": Writer(encode_lecroy_trc),
        "LeCroy .trc, big-endian": Writer(partial(encode_lecroy_trc, byte_order=">")),
        "Tektronix .wfm": _make_container_writer(encode_tektronix_wfm),
        "Tektronix .wfm, version 1": _make_container_writer(partial(encode_tektronix_wfm, version=1, byte_order=">")),
        "Tektronix .wfm, version 2": _make_container_writer(
            partial(encode_tektronix_wfm, version=2, has_summary_frame=True)
        ),
        "Tektronix .mat": _make_container_writer(encode_tektronix_mat, False),
        "Keysight .bin": Writer(encode_keysight_bin),
        "Rigol .bin": Writer(
            partial(encode_keysight_bin, labels=("CH1", "CH3"), signature=b"RG03"), {"channel": 3}, True, False
        ),
        "ABCD": Writer(encode_abcd, has_times=False),
        "WAV": Writer(
            lambda records: encode_wav(records.astype(np.int16).ravel()), {"record_length": record_length}, False, False
        ),
        "TDMS": Writer(encode_tdms, {"record_length": record_length}, False, False),
        "Parquet, lists": _make_container_writer(encode_parquet),
        "Parquet, columns": _make_container_writer(partial(encode_parquet, has_lists=False)),
        "LAGO, bzip2": Writer(lambda records: bz2.compress(encode_lago(records)), {"channel": 0}, False, False),
        "table, gzip": _make_container_writer(lambda records: gzip.compress(encode_table(records))),
    }


def list_reshaping_formats() -> dict[str, Writer]:
    """Return the binary formats that cannot hold many records of an arbitrary length."""
    return {
        "DRS4": Writer(encode_drs4, has_times=False),
        "Tektronix .isf": _make_container_writer(encode_tektronix_isf, False),
    }


def list_text_formats(record_length: int) -> dict[str, Writer]:
    """Return the writers of the text formats, for records of `record_length` samples."""
    return {
        "table": Writer(encode_table),
        "CoMPASS CSV": Writer(encode_compass_csv),
        "CoMPASS CSV, calibrated": Writer(
            partial(encode_compass_csv, has_probe_code=False, has_calibrated_energy=True)
        ),
        "CoMPASS CSV, no header": Writer(partial(encode_compass_csv, has_header=False)),
        "WaveDump 1 ASCII": Writer(encode_wavedump_text),
        "WaveDump 1 ASCII, x742": Writer(partial(encode_wavedump_text, is_x742=True), has_times=False),
        "WaveDump 1 ASCII, no headers": Writer(
            partial(encode_wavedump_text, has_headers=False), {"record_length": record_length}, False
        ),
        "LAGO": Writer(encode_lago, {"channel": 0}, False),
        "LeCroy": Writer(encode_lecroy_csv),
    }
