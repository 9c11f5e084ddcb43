"""The model file's format: loading, JSON text and the hash."""

import hashlib
import json
import re
import reprlib
from pathlib import Path
from typing import Any

from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.model.base import FrozenModel, translate_validation_error

FORMAT = "pulsesmith-model"
FORMAT_VERSION = 1
MODEL_FILE = OutputKind("a pulsesmith model", f'"format": "{FORMAT}"'.encode())
MAX_FILE_BYTES = 64 * 2**20


def compute_hash(model: FrozenModel) -> str:
    """Return 16 hexadecimal digits that identify all keys of `model` except `training`."""
    # Omitting defaults preserves the hash when a later format adds an optional key.
    return hash_document(model.model_dump(mode="json", by_alias=True, exclude={"training"}, exclude_defaults=True))


def hash_document(document: dict[str, Any]) -> str:
    """Return 16 hexadecimal digits that identify the JSON object `document`."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def format_json(model: FrozenModel) -> str:
    """Return the text of the file of `model`, with each list of integers on one line."""
    fields = model.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    text = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **fields}, indent=2)
    return re.sub(r"\[\n([-\d,\s]+)\]", lambda match: f"[{' '.join(match[1].split())}]", text) + "\n"


def load_model_file[M: FrozenModel](path: PathLike, model_type: type[M]) -> M:
    """Return the content of the file at `path` as a `model_type`.

    Raises `PulsesmithError` if the file is unreadable, has another format or version, or fails validation.
    """
    document = _read_document(path)
    version = document.pop("version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise PulsesmithError(
            f"{path} is from a later version of pulsesmith: its format version is {version}, and the maximum "
            f"supported is {FORMAT_VERSION}; upgrade pulsesmith"
        )
    if version != FORMAT_VERSION:
        raise PulsesmithError(f"{path}: the format version is {reprlib.repr(version)}; expected {FORMAT_VERSION}")
    union_keys = [name for name, field in model_type.model_fields.items() if field.discriminator]
    with translate_validation_error(f"{path} is not a valid model", union_keys):
        # A file must use the released keys, not the Python attribute names that they are aliases of.
        return model_type.model_validate(document, by_name=False)


def _read_document(path: PathLike) -> dict[str, Any]:
    """Return the JSON object in the file at `path`, without its `format` key."""
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PulsesmithError(f"cannot read {path}: {error.strerror}") from error
    if not content.strip():
        raise PulsesmithError(f"{path}: the model file is empty")
    if len(content) > MAX_FILE_BYTES:
        raise PulsesmithError(f"{path} exceeds the size limit of {MAX_FILE_BYTES >> 20} MiB for a model file")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.lstrip().startswith(b"{"):
            raise PulsesmithError(f"{path}: the model file is truncated or corrupt ({error})") from error
        document = None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise PulsesmithError(f'{path} is not a pulsesmith model file: expected JSON with "format": "{FORMAT}"')
    return document
