"""Detection of the event tables that `classify` writes, which are often stored next to the recordings."""

from contextlib import suppress
from pathlib import Path
from typing import Any

CSV_HEADER = "event,label,score,charge,reason"
PARQUET_METADATA_KEY = b"pulsesmith"
CONTAINER_SIGNATURE = "pulsesmith_event_table"
"""The start of an HDF5 file's user block, and the name of a ROOT file's first object."""
LOG_SUFFIX = ".acquisition.json"
_HEAD_BYTES = 4096


def get_log_path(table_path: Path) -> Path:
    """Return the path of the acquisition log that `monitor` writes next to the table at `table_path`."""
    return table_path.with_name(table_path.name + LOG_SUFFIX)


def detect_event_table_format(path: Path) -> str | None:
    """Return `csv`, `parquet`, `hdf5` or `root` if `classify` wrote the file at `path`, and otherwise None."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith(CSV_HEADER.encode()):
        return "csv"
    if head.startswith(CONTAINER_SIGNATURE.encode()):
        return "hdf5"
    if head.startswith(b"root\0") and CONTAINER_SIGNATURE.encode() in head:
        return "root"
    if head.startswith(b"PAR1") and (schema := read_parquet_schema(path)) is not None:
        return "parquet" if schema.names[:5] == CSV_HEADER.split(",") else None
    return None


def read_parquet_schema(path: Path) -> Any:
    """Return the Arrow schema of the Parquet file at `path`, or None if the file is corrupt."""
    import pyarrow as pa
    from pyarrow import parquet

    with suppress(pa.ArrowException, OSError, UnicodeError), path.open("rb") as stream:
        return parquet.read_schema(stream)
    return None
