"""Reading an event table of `classify` or `monitor` back into results, in chunks."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from glob import glob
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.event_table_files import (
    CONTAINER_SIGNATURE,
    LOG_SUFFIX,
    PARQUET_METADATA_KEY,
    detect_event_table_format,
    read_parquet_schema,
)
from pulsesmith.data.readers.base import CHUNK_BYTES
from pulsesmith.data.readers.compression import open_decompressed, read_head
from pulsesmith.data.readers.text_encoding import Utf8Transcoder, decode_text, trim_partial_character
from pulsesmith.errors import PulsesmithError, prefix_errors, require_extra
from pulsesmith.inference.event_table import EventBatch, Origin
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import REASONS, RESULT, Model, Results
from pulsesmith.model.arithmetic import INT32

_REQUIRED_COLUMNS = ("label", "score", "charge", "reason")
_COLUMNS = (*_REQUIRED_COLUMNS, "time_ps", "file", "flags")
_HEAD_BYTES = 4096
_CHUNK_ROWS = 2**17
_DELIMITERS = ",;\t|"

type _TableChunks = Iterator[tuple[Any, str | None]]
"""Arrow tables, each with the model hash that the file stores."""


class _CsvHeader(NamedTuple):
    line_count: int
    """The number of lines up to and including the header."""
    delimiter: str
    column_names: list[str]


def list_event_tables(name: PathLike) -> list[Path]:
    """Return the files of `name`, a file, directory or pattern, if all are event tables, and otherwise none."""
    path = Path(name)
    try:
        if path.is_dir():
            paths = sorted(path.glob("[!.]*"))
        else:
            paths = [path] if path.exists() else sorted(map(Path, glob(str(name), recursive=True)))  # noqa: PTH207
        paths = [path for path in paths if not path.name.endswith(LOG_SUFFIX)]
        return paths if all(path.is_file() and _detect_format(path) for path in paths) else []
    except OSError, PulsesmithError:  # The reader of recordings reports a file that cannot be opened.
        return []


def list_accepted_hashes(model: Model) -> tuple[str, str]:
    """Return the hashes of the models whose events are those of `model`: its own, and that without a calibration."""
    return model.hash, model.model_copy(update={"calibration": None}).hash


def build_model_mismatch_error(table_hashes: Iterable[str], model: Model) -> PulsesmithError:
    """Return the error for a table from the models with `table_hashes`, none of which is `model`."""
    return PulsesmithError(
        f"the table is from the model {', '.join(sorted(table_hashes))}, not {model.hash}: use that model, or add "
        "--skip-run-check if the two differ only in their calibration"
    )


def read_event_table(
    model: Model, path: Path, *, check_hash: bool = True, is_complete: bool = True
) -> Iterator[EventBatch]:
    """Yield the events of the table at `path`, with labels that index the label names of `model`.

    Unless the table `is_complete`, a last CSV line without a line break is ignored.

    Raises:
        PulsesmithError: The table is corrupt, or has a label or reason that `model` does not have. With `check_hash`,
            also if the table stores the hash of another model.
    """
    accepted_hashes = list_accepted_hashes(model)
    readers: dict[str, Callable[[Path], _TableChunks]] = {
        "csv": partial(_read_csv, is_complete=is_complete),
        "parquet": _read_parquet,
        "hdf5": _read_hdf5,
        "root": _read_root,
    }
    with prefix_errors(str(path)):
        try:
            for table, model_hash in readers[_detect_format(path) or "csv"](path):
                if check_hash and model_hash and model_hash not in accepted_hashes:
                    raise build_model_mismatch_error([model_hash], model)
                yield from _convert_table(model, table)
        except PulsesmithError:
            raise
        except Exception as error:  # The libraries raise many exception types for a corrupt file.
            raise PulsesmithError(
                f"cannot read the event table: {(str(error) or repr(error)).splitlines()[0][:200]}"
            ) from error


def validate_results(model: Model, results: Results) -> Results:
    """Return `results` as one row, or raise `PulsesmithError` if they cannot be results of `model`."""
    results = np.ravel(results)
    if not set(_REQUIRED_COLUMNS) <= set(results.dtype.names or ()):
        raise PulsesmithError(f"the results have the type {results.dtype}; expected the structured array of `classify`")
    if (max_label := results["label"].max(initial=0)) > len(model.classes):
        raise PulsesmithError(f"the results have the label {max_label}; the model's maximum is {len(model.classes)}")
    return results


def _detect_format(path: Path) -> str | None:
    if table_format := detect_event_table_format(path):
        return table_format
    head, is_compressed = read_head(path, _HEAD_BYTES)
    if head.startswith(b"PAR1") and not is_compressed:
        schema = read_parquet_schema(path)
        return "parquet" if schema is not None and set(_REQUIRED_COLUMNS) <= set(schema.names) else None
    return "csv" if _find_csv_header(head) else None


def _find_csv_header(head: bytes) -> _CsvHeader | None:
    """Return the header in `head`, the start of a text file. A spreadsheet may have added a title above it."""
    if b"score" not in head.replace(b"\0", b"").lower():
        return None
    for line_count, line in enumerate(re.split(r"\r\n|\r|\n", decode_text(trim_partial_character(head))), start=1):
        for delimiter in _DELIMITERS:
            names = [cell.strip("\ufeff \"'").lower() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if set(_REQUIRED_COLUMNS) <= set(names):
                return _CsvHeader(line_count, delimiter, names)
    return None


def _read_csv(path: Path, is_complete: bool) -> _TableChunks:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    with path.open("rb") as raw_stream, open_decompressed(raw_stream) as stream:
        if not (header := _find_csv_header(stream.read(_HEAD_BYTES))):
            raise PulsesmithError(f"the table has no header with the columns {', '.join(_REQUIRED_COLUMNS)}")
        stream.seek(0)
        category = pa.dictionary(pa.int32(), pa.string())
        # A spreadsheet may have rewritten integers in floating-point notation.
        column_types = dict(
            zip(
                _COLUMNS,
                (category, pa.float64(), pa.float64(), category, pa.float64(), category, pa.float64()),
                strict=True,
            )
        )
        transcoder, remainder, skipped_line_count = Utf8Transcoder(), b"", header.line_count
        while (chunk := stream.read(CHUNK_BYTES)) or (remainder and is_complete):
            text = remainder + transcoder.transcode(chunk)
            end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 if chunk else len(text)
            text, remainder = text[:end], text[end:]
            if len(remainder) > CHUNK_BYTES:
                raise PulsesmithError(f"a line of the event table has more than {CHUNK_BYTES:,} bytes")
            if skipped_line_count and text:
                text, skipped_line_count = b"".join(text.splitlines(keepends=True)[skipped_line_count:]), 0
            if not text.strip():
                continue
            has_decimal_comma = header.delimiter != "," and re.search(rb"\d,\d", text)
            table = arrow_csv.read_csv(
                io.BytesIO(text),
                arrow_csv.ReadOptions(column_names=header.column_names),
                arrow_csv.ParseOptions(
                    delimiter=header.delimiter, invalid_row_handler=lambda row: "error" if row.text.strip() else "skip"
                ),
                arrow_csv.ConvertOptions(
                    column_types=column_types,
                    include_columns=[name for name in _COLUMNS if name in header.column_names],
                    null_values=[*arrow_csv.ConvertOptions().null_values, " "],  # An empty cell after ", ".
                    decimal_point="," if has_decimal_comma else ".",
                ),
            )
            yield table, None


def _read_parquet(path: Path) -> _TableChunks:
    import pyarrow as pa
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        description = (file.schema_arrow.metadata or {}).get(PARQUET_METADATA_KEY, b"")
        for batch in file.iter_batches(
            _CHUNK_ROWS, columns=[name for name in _COLUMNS if name in file.schema_arrow.names]
        ):
            yield pa.Table.from_batches([batch]), description.decode().removeprefix("model ")


def _read_hdf5(path: Path) -> _TableChunks:
    require_extra("hdf5", "reading an HDF5 event table", "h5py")
    import h5py
    import pyarrow as pa

    with h5py.File(path, "r", locking=False) as root:
        datasets = {name: root["events"][name] for name in _COLUMNS}
        for start in range(0, len(datasets["label"]), _CHUNK_ROWS):
            arrays = {name: dataset[start : start + _CHUNK_ROWS] for name, dataset in datasets.items()}
            yield pa.table(arrays), root["events"].attrs["model"]


def _read_root(path: Path) -> _TableChunks:
    require_extra("root", "reading a ROOT event table", "uproot")
    import pyarrow as pa
    import uproot

    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as root:
        for arrays in root["events"].iterate(list(_COLUMNS), step_size=_CHUNK_ROWS, library="np"):
            yield pa.table(arrays), str(root[CONTAINER_SIGNATURE]).removeprefix("model ")


def _convert_table(model: Model, table: Any) -> Iterator[EventBatch]:
    """Yield the results in the Arrow `table`, without its empty rows, in a batch for each recording file."""
    import pyarrow.compute as pc

    if table["score"].null_count:
        table = table.filter(pc.or_(table["score"].is_valid(), table["charge"].is_valid()))
    results = np.empty(len(table), RESULT)
    for name in ("score", "charge"):
        values = table[name].to_numpy()
        if (is_invalid := ~((values >= INT32.low) & (values <= INT32.high))).any():
            raise PulsesmithError(f"the column {name} has the value {values[is_invalid][0]}; expected a 32-bit integer")
        results[name] = values
    results["label"] = _convert_categories(table["label"], model.label_names, "label")
    results["reason"] = _convert_categories(table["reason"], REASONS, "reason")
    if (is_invalid := (results["label"] == len(model.classes)) != (results["reason"] > 0)).any():
        row = results[is_invalid.argmax()]
        raise PulsesmithError(
            f"a row has the label {model.label_names[row['label']]!r} and the reason {REASONS[row['reason']]!r}; "
            "expected a reason if and only if the label is 'rejected'"
        )
    times_ps = None
    if "time_ps" in table.column_names and not table["time_ps"].null_count:
        times_ps = table["time_ps"].to_numpy().astype(np.int64)
    # HDF5 and ROOT store a missing time as -1.
    times_ps = None if times_ps is None or (times_ps == -1).any() else times_ps
    flags = None
    if "flags" in table.column_names and table["flags"].null_count < len(table):
        values = np.nan_to_num(table["flags"].to_numpy())
        flags = values.astype(np.uint32) if values.min() >= 0 else None
    file_names, file_indices = [""], np.zeros(len(table), np.int32)
    if "file" in table.column_names:
        file_names, file_indices = _encode_strings(table["file"])
    for start, stop in pairwise([*np.flatnonzero(np.diff(file_indices, prepend=-1)), len(table)]):
        file_times_ps = None if times_ps is None else times_ps[start:stop]
        file_flags = None if flags is None else flags[start:stop]
        yield Origin(file_names[file_indices[start]], None, file_times_ps, file_flags), results[start:stop]


def _encode_strings(column: Any) -> tuple[list[str], NDArray[Any]]:
    """Return the distinct strings of the Arrow `column`, and each row's index among them."""
    import pyarrow as pa

    column = column.combine_chunks()
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.string()).dictionary_encode()
    # pandas writes an empty string as null, which gets the last index.
    return [*column.dictionary.to_pylist(), ""], column.indices.fill_null(len(column.dictionary)).to_numpy()


def _convert_categories(column: Any, names: tuple[str, ...], column_name: str) -> NDArray[np.uint8]:
    """Return the index in `names` of each value of the Arrow `column`: a name in any letter case, or that index."""
    categories, codes = _encode_strings(column)
    indices = {
        key: index for keys in (map(str, range(len(names))), map(str.casefold, names)) for index, key in enumerate(keys)
    }
    # CSV tables have an apostrophe before a name that a spreadsheet would evaluate.
    keys = [category.strip().casefold() for category in categories]
    lookup = np.array([indices.get(key, indices.get(key.removeprefix("'"), -1)) for key in keys], np.int16)
    if (values := lookup[codes]).min(initial=0) < 0:
        raise PulsesmithError(
            f"the column {column_name} has the value {categories[codes[values.argmin()]]!r}, "
            f"but the model has only {', '.join(filter(None, names))}"
        )
    return np.asarray(values, np.uint8)
