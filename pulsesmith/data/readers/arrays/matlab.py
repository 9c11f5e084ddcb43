"""MATLAB files up to version 7.2. Later ones are HDF5."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pulsesmith.data.read_options import Channel
from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array
from pulsesmith.data.readers.base import Block, DataFile, Format
from pulsesmith.data.readers.oscilloscopes.segments import compute_sample_rate
from pulsesmith.data.units import VOLTS_PER_UNIT

# Version 4 has no signature. Its header is a type, two dimensions, a complex flag, a name length and the name.
_VERSION_4_HEADER = re.compile(rb"(?s)[\0\1\x0a\x14\x1e\x28\x32]\0{3}.{8}[\0\1]\0{3}([\x02-\x40])\0{3}([A-Za-z]\w*\0)")


def _is_matlab(file: DataFile) -> bool:
    if file.head[124:128] in (b"\0\1IM", b"\1\0MI"):
        return True
    return (header := _VERSION_4_HEADER.match(file.head)) is not None and header[1][0] == len(header[2])


def _read_blocks(file: DataFile) -> Iterator[Block]:
    from scipy.io import loadmat

    with file.binary_path.open("rb") as stream:
        variables = loadmat(stream, simplify_cells=True)
    if {"data", "sampleInterval"} <= variables.keys() and (file.selection.array or "data").lower() == "data":
        return _read_tektronix(file, variables)
    return discovery.read_arrays(file, _collect_arrays(variables))


def _read_tektronix(file: DataFile, variables: Mapping[str, Any]) -> Iterator[Block]:
    """Read an oscilloscope's export of one channel. FastFrame acquisitions have one frame per column."""
    samples = np.asarray(variables["data"])
    file.format, file.is_capture = "Tektronix .mat", samples.ndim == 1
    if samples.ndim == 2:
        samples = samples if samples.shape[1] == variables.get("recordLength") != len(samples) else samples.T
        file.selection = replace(file.selection, record_length=file.selection.record_length or samples.shape[1])
    trace = replace(Array.from_values(samples), sample_rate_hz=compute_sample_rate(float(variables["sampleInterval"])))
    source = re.fullmatch(r"ch(\d)", str(variables.get("waveformSource")).strip(), re.IGNORECASE)
    unit = VOLTS_PER_UNIT.get(str(variables.get("verticalUnits", "V")).strip().lower())
    for block in discovery.read_trace(file, trace, Channel(int(source[1])) if source else None):
        yield replace(block, unit=unit)


def _collect_arrays(variables: Mapping[str, Any], group: str = "") -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            arrays |= _collect_arrays(value, f"{group}{name}/")
        elif not name.startswith("__") and isinstance(value, np.ndarray | int | float):
            values = np.asarray(value)
            if values.dtype.kind == "O" and all(isinstance(cell, str) for cell in values.flat):
                values = values.astype(np.str_)
            elif values.dtype.kind == "O" and values.ndim == 1 and len({np.shape(cell) for cell in values}) == 1:
                values = np.array(values.tolist())  # A cell for each pulse.
            if values.dtype.kind != "O":
                arrays[group + name] = Array.from_values(values)
    return arrays


MATLAB = Format("MATLAB", _is_matlab, partial(isolated.read_isolated, _read_blocks))
