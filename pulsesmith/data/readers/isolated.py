"""Running third-party readers in a worker process.

On a damaged file, scipy, uproot and the HDF5 library can crash, loop forever or exhaust the memory. In a worker with
resource limits, each of these becomes a `PulsesmithError`. One worker reads successive files.
"""

import atexit
import pkgutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from pulsesmith.data.read_options import Channel, Selection
from pulsesmith.data.readers.base import Block, DataFile, NoEventsError, NoPulsesError
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.worker_process import (
    Message,
    Packet,
    PacketSender,
    WorkerConfig,
    WorkerCrashError,
    WorkerPool,
    set_resource_limits,
)

type _BlockReader = Callable[[DataFile], Iterator[Block]]

# The limits grow with the file size, and allow for compressed content. The CPU time limit applies to each block.
_BASE_MEMORY_BYTES, _MEMORY_BYTES_PER_FILE_BYTE = 400 * 2**20, 200
_BASE_CPU_SECONDS, _CPU_SECONDS_PER_FILE_BYTE = 10, 1e-6
_HEADER_BYTES = 128
_MAX_ERROR_LENGTH = 160
_ERROR_TYPES = {error_type.__name__: error_type for error_type in (PulsesmithError, NoEventsError, NoPulsesError)}

# Each OpenBLAS thread would count against the memory limit, and Arrow's other allocators reserve more than the limit.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
_POOL = WorkerPool(WorkerConfig(f"{__name__}:_handle_request", _ENVIRONMENT))
atexit.register(_POOL.stop_workers)


def read_isolated(read: _BlockReader, file: DataFile) -> Iterator[Block]:
    """Yield the blocks of `read(file)`, which runs in a worker process.

    Args:
        read: A module-level function.
        file: The file to read. Its format and progress are updated with each block.

    Raises:
        PulsesmithError: `read` raised an exception, crashed, or exceeded a resource limit.
    """
    format_name = file.format
    try:
        with closing(_POOL.iter_replies(_encode_request(read, file))) as replies:
            is_final, reply = next(replies)
            while not is_final:
                file.format, file.progress_fraction, file.is_capture = reply.message["file_state"]
                yield _decode_block(reply)
                is_final, reply = next(replies)
    except WorkerCrashError as error:
        raise PulsesmithError(f"the {format_name} file is corrupt: the reader process {error}") from None
    for message in reply.message["warnings"]:
        warnings.warn(message, stacklevel=2)
    if reply.message["error"]:
        type_name, message = reply.message["error"]
        raise _ERROR_TYPES[type_name](message)


def _encode_request(read: _BlockReader, file: DataFile) -> Packet:
    selection, channel = file.selection, file.selection.channel
    options = {
        "label_column": selection.label_column,
        "sample_columns": selection.sample_columns,
        "array": selection.array,
        "record_length": selection.record_length,
        "stream": selection.stream,
        "volts_per_code": selection.step and selection.step.size,  # Readers only test whether it is set.
        "channel": channel and (channel.number if channel.board is None else f"{channel.board}:{channel.number}"),
    }
    message = {
        "reader": f"{read.__module__}:{read.__name__}",
        "path": file.path.absolute(),
        "binary_path": file.binary_path.absolute(),
        "size": file.size,
        "header": file.head[:_HEADER_BYTES].hex(),
        "format": file.format,
        "options": options,
        "reads_labels": selection.reads_labels,
    }
    return Packet(message)


def _decode_file(message: Message) -> DataFile:
    selection = replace(Selection.from_options(**message["options"]), reads_labels=message["reads_labels"])
    header = bytes.fromhex(message["header"])
    file = DataFile(Path(message["path"]), message["size"], header, selection, message["format"])
    file.decompressed_path = Path(message["binary_path"])
    return file


def _encode_block(block: Block, file: DataFile) -> Packet:
    arrays = {name: value for name, value in vars(block).items() if isinstance(value, np.ndarray)}
    fields = {name: value for name, value in vars(block).items() if name not in arrays}
    return Packet({"fields": fields, "file_state": [file.format, file.progress_fraction, file.is_capture]}, arrays)


def _decode_block(packet: Packet) -> Block:
    fields = packet.message["fields"] | packet.arrays
    fields["channel"] = fields["channel"] and Channel(*fields["channel"])
    return Block(**fields)


def _handle_request(request: Packet, send: PacketSender) -> Packet:
    """In the worker, send each block of a file, and return its warnings and its error."""
    read, file = pkgutil.resolve_name(request.message["reader"]), _decode_file(request.message)
    with warnings.catch_warnings(record=True, action="always") as warning_records:
        error = _send_blocks(read, file, send)
    # The warnings of pulsesmith's readers start with the path. Those of the libraries are dropped.
    messages = [text for record in warning_records or () if (text := str(record.message)).startswith(str(file.path))]
    return Packet({"warnings": messages, "error": error})


def _send_blocks(read: _BlockReader, file: DataFile, send: PacketSender) -> tuple[str, str] | None:
    """Send the blocks of `read(file)`. Return the type name and the message of an error, or None."""
    format_name = file.format
    try:
        _reset_limits(file.size)
        for block in read(file):
            send(_encode_block(block, file))
            _reset_limits(file.size)
    except PulsesmithError as error:
        return type(error).__name__, " ".join(str(error).split())
    except Exception as error:  # The libraries raise many exception types for a damaged file.
        detail = " ".join(str(error).split())[:_MAX_ERROR_LENGTH] or type(error).__name__
        diagnosis = "cannot be read" if isinstance(error, ImportError) else "is cut off or corrupt"
        return PulsesmithError.__name__, f"the {format_name} file {diagnosis} ({detail})"
    return None


def _reset_limits(file_size: int) -> None:
    set_resource_limits(
        _BASE_MEMORY_BYTES + _MEMORY_BYTES_PER_FILE_BYTE * file_size,
        _BASE_CPU_SECONDS + _CPU_SECONDS_PER_FILE_BYTE * file_size,
    )
