"""The event table as HDF5 datasets or as a ROOT tree. Columns of the type `object` hold strings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.event_table_files import CONTAINER_SIGNATURE

type RowAppender = Callable[[NDArray[np.void]], None]
type TableOpener = Callable[[BinaryIO, np.dtype[np.void], str], AbstractContextManager[RowAppender]]

BATCH_ROWS = 2**16
_TABLE_NAME = "events"
_HDF5_CHUNK_ROWS = 2**13


@contextmanager
def open_hdf5_table(file: BinaryIO, row_type: np.dtype[np.void], model_hash: str) -> Iterator[RowAppender]:
    """Yield a function that appends rows to the HDF5 group "events" of `file`.

    Each field of `row_type` is a dataset, and `model_hash` is an attribute of the group.
    """
    import h5py

    def append_rows(rows: NDArray[np.void]) -> None:
        for name, dataset in datasets.items():
            dataset.resize((len(dataset) + len(rows),))
            dataset[-len(rows) :] = np.ascontiguousarray(rows[name])

    with h5py.File(file, "w", userblock_size=512) as root:
        group = root.create_group(_TABLE_NAME, track_order=True)
        group.attrs["model"] = model_hash
        options = {"maxshape": (None,), "chunks": (_HDF5_CHUNK_ROWS,), "compression": "gzip", "compression_opts": 1}
        datasets = {
            name: group.create_dataset(
                name, (0,), h5py.string_dtype() if row_type[name].hasobject else row_type[name], **options
            )
            for name in row_type.names or ()
        }
        yield append_rows
    file.seek(0)
    file.write(CONTAINER_SIGNATURE.encode())


@contextmanager
def open_root_table(file: BinaryIO, row_type: np.dtype[np.void], model_hash: str) -> Iterator[RowAppender]:
    """Yield a function that appends rows to the TTree "events" of `file`.

    Each field of `row_type` is a branch, and `model_hash` is stored beside the tree.
    """
    import awkward as ak  # type: ignore[import-untyped]
    import uproot

    branch_types = {name: "string" if row_type[name].hasobject else row_type[name] for name in row_type.names or ()}

    def append_rows(rows: NDArray[np.void]) -> None:
        tree.extend(
            {
                name: ak.Array(rows[name].tolist()) if row_type[name].hasobject else rows[name].copy()
                for name in branch_types
            }
        )

    with uproot.recreate(file) as root:
        root[CONTAINER_SIGNATURE] = f"model {model_hash}"
        tree = root.mktree(_TABLE_NAME, branch_types)
        yield append_rows


def list_hdf5_columns(path: Path) -> list[str] | None:
    """Return the column names of the table in `path`, or None if the file has other content or is unreadable."""
    with suppress(ImportError, OSError, KeyError, RuntimeError):
        import h5py

        with h5py.File(path, "r", locking=False) as root:
            return list(root[_TABLE_NAME]) if len(root) == 1 else None
    return None


def list_root_columns(path: Path) -> list[str] | None:
    """Return the branch names of the tree in `path`, or None if the file has other content or is unreadable."""
    with suppress(Exception):  # uproot raises many exception types for a damaged file.
        import uproot

        with path.open("rb") as stream, uproot.open(stream) as root:
            return list(root[_TABLE_NAME].keys()) if len(root.keys()) == 2 else None
    return None
