"""Reading of a saved QKeras network, and evaluation of it in the TensorFlow worker process."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Floats
from pulsesmith.model.serialization import MAX_FILE_BYTES
from pulsesmith.training.qkeras.layers import Chain, parse_chain
from pulsesmith.training.qkeras.process import WORKER, Arrays

# The HDF5 attribute in which `train` stores the factor from a model's points to the network's inputs.
INPUT_SCALE = "input_scale"
# The size of the HDF5 user block, which contains the signature of a file that `train` saved.
HEADER_BYTES = 512


@dataclass(frozen=True)
class Network:
    """A file whose configuration has been validated. Keras reads only the weights from `content`."""

    chain: Chain
    content: bytes
    suffix: str
    input_scale: float | None

    @classmethod
    def read(cls, path: PathLike) -> Network:
        """Read the .h5 or .keras file at `path`, detecting its format from the content, or raise `PulsesmithError`."""
        if Path(path).is_dir():
            raise PulsesmithError(f"{path} is a directory: save the network as one file, with model.save('network.h5')")
        try:
            with Path(path).open("rb") as stream:
                content = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise PulsesmithError(f"cannot read {path}: {error.strerror}") from error
        with prefix_errors(str(path)):
            return cls.from_content(content)

    @classmethod
    def from_content(cls, content: bytes) -> Network:
        """Return the network in the file `content`, or raise `PulsesmithError` if it is invalid or unsupported."""
        is_zip = content.startswith(b"PK")
        _validate_size(len(content))
        try:
            config, version, scale = (_read_zip_metadata if is_zip else _read_hdf5_metadata)(io.BytesIO(content))
            if version.startswith("3"):
                raise PulsesmithError("Keras 3 saved the file, but QKeras 0.9 needs Keras 2: set TF_USE_LEGACY_KERAS=1")
            return cls(parse_chain(json.loads(config)), content, ".keras" if is_zip else ".h5", scale)
        except PulsesmithError:
            raise
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise PulsesmithError("not a Keras .h5 or .keras file, or truncated") from error
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            error_text = f"{type(error).__name__}: {error}".partition("\n")[0][:100]
            raise PulsesmithError(f"the file has no valid Keras configuration ({error_text})") from error

    @cached_property
    def weights(self) -> list[Affine]:
        """The quantized weights and biases of each QDense layer."""
        arrays = self._request_arrays("weights")
        return [Affine(arrays[f"kernel{index}"].T, arrays[f"bias{index}"]) for index in range(len(arrays) // 2)]

    def compute_logits(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return QKeras's logits for `inputs`: with exact float64 sums and activations, and in its default float32."""
        # Points have at most 24 bits, so float32 represents them exactly.
        reply = self._request_arrays("logits", inputs=inputs.astype(np.float32))
        return reply["float64"], reply["float32"]

    def _request_arrays(self, task: str, **arrays: NDArray[np.float32]) -> Arrays:
        request = {"task": task, "chain": self.chain.model_dump_json(), "suffix": self.suffix}
        return WORKER.run_task(request, {"content": np.frombuffer(self.content, np.uint8), **arrays})


def _validate_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise PulsesmithError(f"the network has at least {byte_count:,} bytes; the maximum is {MAX_FILE_BYTES:,}")


def _read_zip_metadata(stream: io.BytesIO) -> tuple[bytes, str, None]:
    with zipfile.ZipFile(stream) as archive:
        _validate_size(sum(member.file_size for member in archive.infolist()))
        return archive.read("config.json"), json.loads(archive.read("metadata.json"))["keras_version"], None


def _read_hdf5_metadata(stream: io.BytesIO) -> tuple[str, str, float | None]:
    import h5py

    with h5py.File(stream, "r") as file:
        attributes = file.attrs
        if "model_config" not in attributes:
            raise PulsesmithError(
                "the file has no model_config attribute: save the network with model.save, not with save_weights"
            )
        scale = float(attributes[INPUT_SCALE]) if INPUT_SCALE in attributes else None
        return attributes["model_config"], str(attributes.get("keras_version")), scale
