"""ROOT trees and RNTuples, including those of CoMPASS and ADAQ."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers import isolated
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.arrays.discovery import Array, RaggedRows
from pulsesmith.data.readers.base import Block, DataFile, Format
from pulsesmith.data.readers.caen.compass_settings import apply_settings
from pulsesmith.errors import require_extra

_COMPASS_TREES = ("Data_R", "Data_F", "Data")
_PROBED_ENTRIES = 16


def _read_isolated(file: DataFile) -> Iterator[Block]:
    require_extra("root", "reading ROOT", "uproot")
    return isolated.read_isolated(_read_blocks, file)


def _read_blocks(file: DataFile) -> Iterator[Block]:
    import uproot

    # Pass an open file, because uproot parses a colon in a file name as an object path or a URL.
    with file.binary_path.open("rb") as stream, uproot.open(stream, array_cache=None) as root:
        class_names = root.classnames(cycle=False)
        arrays: dict[str, Array] = {}
        for name in (
            name for name, class_name in class_names.items() if class_name in ("TTree", "TNtuple", "ROOT::RNTuple")
        ):
            arrays |= _wrap_branches(name, root[name])
        tree = next((name for name in _COMPASS_TREES if {f"{name}/Timestamp", f"{name}/Flags"} <= arrays.keys()), None)
        if tree is not None:
            file.format = "CoMPASS ROOT"
            yield from apply_settings(
                file, discovery.read_arrays(file, _select_compass_arrays(arrays, tree), has_flags=True)
            )
            return
        if class_names.get("ReadoutInformation") == "ADAQReadoutInformation":
            file.format, readout_information = "ADAQ ROOT", root["ReadoutInformation"].all_members
            for name, value in (
                ("sample_rate_hz", readout_information["DGSamplingRate"] * 1e6),
                ("adc_bits", readout_information["DGBitDepth"]),
            ):
                arrays |= {name: Array.from_values(np.array(value))} if value > 0 else {}
        yield from discovery.read_arrays(file, arrays)


def _select_compass_arrays(arrays: dict[str, Array], tree: str) -> dict[str, Array]:
    times = arrays[f"{tree}/Timestamp"]
    samples = next(
        (array for name, array in arrays.items() if name.startswith(f"{tree}/Samples") and array.shape[1:]), None
    )
    if samples is None:
        samples = Array((times.shape[0], 0), np.dtype(np.int16), _read_empty_rows, is_ragged=True)

    def read_unsigned_rows(start: int, stop: int) -> NDArray[Any] | RaggedRows:
        """Read rows as unsigned: a TArrayS is signed, but the codes of a 16-bit digitizer are not."""
        rows = samples.read_rows(start, stop)
        values = rows.values if isinstance(rows, RaggedRows) else rows
        values = values.astype(np.uint16) if (values.dtype.kind, values.dtype.itemsize) == ("i", 2) else values
        return rows._replace(values=values) if isinstance(rows, RaggedRows) else values

    scalar_arrays = {
        name: array for name, array in arrays.items() if name.startswith(f"{tree}/") and len(array.shape) == 1
    }
    return scalar_arrays | {
        f"{tree}/Timestamp": replace(times, unit="ps"),
        f"{tree}/Samples": replace(samples, read_rows=read_unsigned_rows),
    }


def _read_empty_rows(start: int, stop: int) -> RaggedRows:
    return RaggedRows(np.empty(0, np.int16), np.zeros(stop - start, int))


def _wrap_branches(name: str, tree: Any) -> dict[str, Array]:
    """Return the branches of `tree` that have a number, a string, or a row of numbers for each entry."""
    arrays = {}
    for key in tree.keys(recursive=True):
        branch = tree[key]
        if not tree.num_entries or not _has_supported_type(branch):
            continue
        first_entries = _convert_to_numpy(_decode_entries(branch, 0, min(_PROBED_ENTRIES, tree.num_entries)))
        basket_bounds = getattr(branch, "entry_offsets", None) or [
            cluster.num_first_entry for cluster in tree.cluster_summaries
        ]
        if isinstance(first_entries, RaggedRows):
            # A channel that seldom triggers starts with empty rows.
            shape, dtype = (tree.num_entries, int(first_entries.lengths.max()) or 1024), first_entries.values.dtype
        else:
            shape, dtype = (tree.num_entries, *first_entries.shape[1:]), first_entries.dtype
        arrays[f"{name}/{key}"] = Array(
            shape,
            dtype,
            _BranchReader(branch, [*basket_bounds, tree.num_entries]),
            is_ragged=isinstance(first_entries, RaggedRows),
        )
    return arrays


def _has_supported_type(branch: Any) -> bool:
    """Return whether the type of `branch` can represent samples, labels or times. Other types are never decoded."""
    number_pattern = r"(std::)?(u?int\d+_t|(unsigned )?(char|short|int|long)|float|double|bool)"
    list_pattern = (
        rf"{number_pattern}(\[\d*\])*|(std::vector|ROOT::(VecOps::)?RVec)<{number_pattern}>|"
        rf"std::array<{number_pattern}, ?\d+>"
    )
    return bool(re.fullmatch(rf"{list_pattern}|TArray[CSILFD]|TArrayL64|char\*|std::string|TString", branch.typename))


@dataclass
class _BranchReader:
    """Reads the rows of a branch. It caches decoded baskets, because one basket may span many blocks."""

    branch: Any
    bounds: list[int]
    start: int = 0
    values: Any = ()

    def __call__(self, start: int, stop: int) -> NDArray[Any] | RaggedRows:
        if start < self.start or stop > self.start + len(self.values):
            self.start, self.values = start, ()
            self.values = _decode_entries(self.branch, start, self.bounds[bisect_left(self.bounds, stop)])
        return _convert_to_numpy(self.values[start - self.start : stop - self.start])


def _decode_entries(branch: Any, start: int, stop: int) -> Any:
    import uproot

    if branch.typename.startswith("TArray"):
        # Each entry is a length and the values. By default, uproot would create a Python object for each.
        layout = uproot.AsJagged(uproot.AsDtype(branch.interpretation.model.dtype), header_bytes=4)
        return branch.array(layout, entry_start=start, entry_stop=stop)
    return branch.array(entry_start=start, entry_stop=stop)


def _convert_to_numpy(values: Any) -> NDArray[Any] | RaggedRows:
    import awkward as ak  # type: ignore[import-untyped]

    if values.ndim == 2 and not isinstance(values.type.content, ak.types.RegularType):
        return RaggedRows(ak.to_numpy(ak.flatten(values)), ak.to_numpy(ak.num(values)))
    return np.asarray(ak.to_numpy(values))


ROOT = Format("ROOT", lambda file: file.head.startswith(b"root\0"), _read_isolated)
