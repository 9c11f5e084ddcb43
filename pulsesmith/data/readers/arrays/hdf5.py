"""HDF5 files: generic ones, LEGEND's LH5, and MATLAB's from version 7.3 on."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array, RaggedRows
from pulsesmith.data.readers.base import Block, DataFile, Format, validate_sample_count
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.errors import PulsesmithError, require_extra

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_METADATA_ATTRIBUTES = ("sample_rate_hz", "adc_bits", "sample_rate", "sampling_rate")
# The rows of one block may span many HDF5 chunks, each of which should be decompressed only once.
_CACHE_BYTES = 64 * 2**20


def _is_hdf5(file: DataFile) -> bool:
    return any(file.head.startswith(_SIGNATURE, start) for start in (0, 512, 1024, 2048, 4096))


def _read_isolated(file: DataFile) -> Iterator[Block]:
    require_extra("hdf5", "reading HDF5", "h5py")
    return isolated.read_isolated(_read_blocks, file)


def _read_blocks(file: DataFile) -> Iterator[Block]:
    import h5py

    is_matlab = file.head.startswith(b"MATLAB")
    file.format = "MATLAB 7.3" if is_matlab else file.format
    with h5py.File(file.binary_path, "r", locking=False, rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=10_007) as root:
        nodes = {"": root}
        root.visititems(nodes.__setitem__)
        arrays: dict[str, Array] = {}
        for name, node in nodes.items():
            if isinstance(node, h5py.Dataset) and node.shape is not None and not name.startswith("#"):
                arrays |= {name: _wrap_matlab_dataset(node)} if is_matlab else _wrap_dataset(name, node)
            group = name[: name.rfind("/") + 1] if isinstance(node, h5py.Dataset) else f"{name}/".lstrip("/")
            arrays |= {
                group + key: Array.from_values(np.asarray(node.attrs[key]))
                for key in _METADATA_ATTRIBUTES
                if key in node.attrs
            }
        for name, node in nodes.items():
            if isinstance(node, h5py.Group) and "values" in node and "dt" in node:
                file.format, prefix = "LH5", f"{name}/".lstrip("/")
                waveforms = _wrap_lh5_waveforms(arrays, prefix)
                arrays = {key: array for key, array in arrays.items() if not name or not key.startswith(prefix)}
                arrays[name or "values"] = waveforms
        yield from discovery.read_arrays(file, arrays)


def _get_text_attribute(node: Any, attribute: str) -> str | None:
    value = node.attrs.get(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value if isinstance(value, str) else None


def _wrap_dataset(name: str, dataset: Any) -> dict[str, Array]:
    """Return `dataset` as one array, or as one array for each field of a compound type."""
    import h5py

    def read_rows(field: str | None, start: int, stop: int) -> NDArray[Any]:
        if not start:
            _validate_storage(dataset)
        source = dataset.fields(field) if field else dataset
        return np.asarray(source[start:stop]) if dataset.shape else np.atleast_1d(source[()])

    def read_ragged_rows(start: int, stop: int) -> RaggedRows:
        records = read_rows(None, start, stop)
        return RaggedRows(np.concatenate(list(records)), np.array([len(record) for record in records]))

    if dataset.dtype.names:
        field_dtypes = {field: dataset.dtype[field] for field in dataset.dtype.names}
        return {
            f"{name}/{field}": Array(dataset.shape + dtype.shape, dtype.base, partial(read_rows, field))
            for field, dtype in field_dtypes.items()
        }
    if isinstance(dtype := h5py.check_vlen_dtype(dataset.dtype), np.dtype) and dataset.ndim == 1 and len(dataset):
        return {name: Array((len(dataset), len(dataset[0])), dtype, read_ragged_rows, is_ragged=True)}
    return {name: Array(dataset.shape, dataset.dtype, partial(read_rows, None), _get_text_attribute(dataset, "units"))}


def _validate_storage(dataset: Any) -> None:
    """Raise `PulsesmithError` if `dataset` has unwritten regions.

    HDF5 would return zeros for them, without bound if the shape is corrupt.
    """
    if dataset.is_virtual or not dataset.size:
        return
    if dataset.chunks:
        chunk_count = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        is_complete = dataset.id.get_num_chunks() >= chunk_count
    else:
        is_complete = dataset.id.get_storage_size() >= dataset.nbytes
    if not is_complete:
        raise PulsesmithError(
            f"the dataset {dataset.name} is incomplete or corrupt: not all of its shape {dataset.shape} is stored"
        )


def _wrap_lh5_waveforms(arrays: dict[str, Array], prefix: str) -> Array:
    """Return the LH5 waveform table at `prefix`, which consists of `values` and `dt`, as one array."""
    if any(name.startswith(f"{prefix}values/encoded_data") for name in arrays):
        raise PulsesmithError(
            f"{prefix}values is compressed with a LEGEND codec, which is unsupported: save it decoded, with lgdo"
        )
    period, rate = arrays[f"{prefix}dt"], None
    if period.unit in PICOSECONDS and 0 not in period.shape:
        rate = PICOSECONDS["s"] / (float(period.read_flat(0, 1)[0]) * PICOSECONDS[period.unit])
    if f"{prefix}values" in arrays:
        return replace(arrays[f"{prefix}values"], sample_rate_hz=rate)
    values, end_offsets = arrays[f"{prefix}values/flattened_data"], arrays[f"{prefix}values/cumulative_length"]

    def read_rows(start: int, stop: int) -> RaggedRows:
        bounds = end_offsets.read_flat(max(start - 1, 0), stop).astype(np.int64)
        bounds = bounds if start else np.append(0, bounds)
        if (lengths := np.diff(bounds)).min() < 0 or bounds[-1] > values.shape[0]:
            raise PulsesmithError(f"{prefix}values/cumulative_length is corrupt from event {start:,} on")
        validate_sample_count(int(lengths.max()))
        return RaggedRows(values.read_flat(int(bounds[0]), int(bounds[-1])), lengths)

    shape = (end_offsets.shape[0], values.shape[0] // max(end_offsets.shape[0], 1))
    return Array(shape, values.dtype, read_rows, sample_rate_hz=rate, is_ragged=True)


def _wrap_matlab_dataset(dataset: Any) -> Array:
    """Return a MATLAB variable as an array.

    MATLAB stores arrays in column-major order, vectors with two dimensions, and text as character codes.
    """
    shape, matlab_class = dataset.shape[::-1], _get_text_attribute(dataset, "MATLAB_class")

    def read_rows(start: int, stop: int) -> NDArray[Any]:
        if not start:
            _validate_storage(dataset)
        if len(shape) == 2 and shape[0] == 1 and matlab_class != "char":
            return np.asarray(dataset[start:stop, 0])
        return np.asarray(dataset[..., start:stop]).T

    def read_strings(start: int, stop: int) -> NDArray[np.str_]:
        values = read_rows(start, stop)
        texts = values if matlab_class == "char" else [dataset.file[cell][()] for cell in values.ravel()]
        return np.array(["".join(map(chr, np.ravel(text).tolist())) for text in texts])

    if matlab_class == "char" or (matlab_class == "cell" and 1 in shape):
        return Array(shape[:1] if matlab_class == "char" else (math.prod(shape),), np.dtype(np.str_), read_strings)
    is_vector = len(shape) == 2 and 1 in shape
    return Array((math.prod(shape),) if is_vector else shape, dataset.dtype, read_rows)


HDF5 = Format("HDF5", _is_hdf5, _read_isolated)
