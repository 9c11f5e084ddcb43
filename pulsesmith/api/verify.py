"""The public function `verify`."""

from collections.abc import Sequence
from pathlib import Path

from pulsesmith import targets
from pulsesmith.data.sources import Source, load_recording, validate_records
from pulsesmith.device.client import Instrument
from pulsesmith.device.verification import verify_instrument
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model, load
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S
from pulsesmith.targets.output_directory import OutputDirectory


def verify(
    directory: PathLike | Model,
    *pulses: Source,
    random: int | None = None,
    seed: int = 0,
    qkeras: PathLike | None = None,
    port: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    baud_rate: int = DEFAULT_BAUD_RATE,
) -> targets.Verification:
    """Build and run the files of a generated directory, and compare every result with the reference.

    The inputs are `pulses`, the model's worst cases, and random records. Target `c` runs on this computer, and the
    Cortex targets run in QEMU.

    Args:
        directory: A directory from `generate`. With `qkeras` or `port`, it may also be a model or a model file.
        *pulses: Arrays, recordings or files to use as additional inputs.
        random: The number of random records. Default: 2,000, or fewer for very long records.
        seed: The seed of the random records.
        qkeras: A saved QKeras network that runs instead of the firmware. Its logits are compared too.
        port: The pyserial URL of an instrument. Its running firmware is compared, and nothing is built.
        timeout: With `port`, the seconds for which a request may remain unanswered.
        baud_rate: With `port`, the rate of a UART.

    Returns:
        The mismatch count and the measured cost. The object is true only if all results are bit-exact.

    Raises:
        PulsesmithError: An argument is invalid, a tool is missing, or the firmware fails to build or run.
    """
    if port is not None:
        if qkeras is not None:
            raise PulsesmithError(f"--port {port} and --qkeras {qkeras} cannot be combined: each replaces the build")
        model = _load_model(directory)
        inputs = _load_inputs(model, pulses, random, seed)
        with Instrument(port, timeout_s=timeout, baud_rate=baud_rate) as instrument:
            return verify_instrument(instrument, model, inputs)
    if qkeras is not None:
        return _verify_network(directory, qkeras, pulses, random, seed)
    if isinstance(directory, Model):
        raise PulsesmithError(
            f"`directory` is the model {directory.hash}, but qkeras is None: pass a generated directory, or set qkeras"
        )
    output_directory = OutputDirectory.open(directory)
    return targets.verify(output_directory, _load_inputs(output_directory.model, pulses, random, seed))


def _verify_network(
    model: PathLike | Model, network_path: PathLike, pulses: Sequence[Source], random_count: int | None, seed: int
) -> targets.Verification:
    from pulsesmith.comparison.qkeras_verification import verify_against_qkeras
    from pulsesmith.training.qkeras.network_file import Network
    from pulsesmith.training.qkeras.process import require_qkeras

    require_qkeras("comparing with a QKeras network")
    model = _load_model(model)
    network, inputs = Network.read(network_path), _load_inputs(model, pulses, random_count, seed)
    with prefix_errors(str(network_path)):
        return verify_against_qkeras(model, network, inputs)


def _load_model(source: PathLike | Model) -> Model:
    if isinstance(source, Model):
        return source
    return OutputDirectory.open(source).model if Path(source).is_dir() else load(source)


def _load_inputs(
    model: Model, pulses: Sequence[Source], random_count: int | None, seed: int
) -> targets.VerificationInputs:
    records_by_source = [
        (recording.source or "the input pulses", validate_records(model, recording))
        for recording in map(load_recording, pulses)
    ]
    return targets.VerificationInputs(records_by_source, random_count, seed)
