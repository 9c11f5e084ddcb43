"""The `import_qkeras` function."""

from collections.abc import Sequence

from pulsesmith.comparison.qkeras_verification import verify_against_qkeras
from pulsesmith.data.units import parse_rate
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.class_names import validate_class_names
from pulsesmith.targets.verification import VerificationInputs
from pulsesmith.training.qkeras.importer import InputDescription, build_imported_model, parse_input_scale
from pulsesmith.training.qkeras.network_file import Network
from pulsesmith.training.qkeras.process import require_qkeras


def import_qkeras(
    network: PathLike,
    *,
    classes: Sequence[str] | str,
    sample_rate: float | str,
    adc_bits: int,
    signed: bool = False,
    input_scale: float | str | None = None,
    polarity: str = "positive",
    baseline: tuple[int, int] | int | None = None,
    window: tuple[int, int] | None = None,
    decimation: int = 1,
    record_length: int | None = None,
) -> Model:
    """Convert a QKeras dense network to an integer model with exactly the same logits, and verify it against QKeras.

    The network's inputs are `input_scale * (code - baseline)` in integer codes, negated for a negative `polarity`.

    Args:
        network: An .h5 or .keras file from `model.save`. No code in it is run.
        classes: The class names in output order, as a list or separated by commas. A single output is the logit of
            the second class.
        sample_rate: In hertz, or as text such as "250MHz".
        adc_bits: The ADC width, 8 to 16.
        signed: Whether the ADC's codes are two's complement.
        input_scale: A power of two, as a number or as text such as "1/1024" or "2^-10". By default 1, or for a network
            from `train` the one that it was trained with.
        polarity: `positive` or `negative`.
        baseline: The samples `(start, stop)` to average, a power of two in number; or a fixed code; or None.
        window: The network's input samples `(start, stop)`, excluding `stop`; by default from sample 0.
        decimation: The number of samples from one input to the next.
        record_length: The number of samples in a record; by default the minimum for the window and the baseline.

    Returns:
        The integer model.

    Raises:
        PulsesmithError: The file cannot be read, the network has no exact integer form, an argument does not match
            it, the verification fails, or the extra `qkeras` is not installed.
    """
    require_qkeras("importing a QKeras network")
    class_names = tuple(str(name).strip() for name in (classes.split(",") if isinstance(classes, str) else classes))
    validate_class_names(class_names)
    qkeras_network = Network.read(network)
    inputs = InputDescription(
        sample_rate_hz=parse_rate(sample_rate),
        adc_bits=adc_bits,
        is_signed=signed,
        scale=None if input_scale is None else parse_input_scale(input_scale),
        polarity=polarity,
        baseline=baseline,
        window=window,
        decimation=decimation,
        record_length=record_length,
    )
    with translate_validation_error(f"cannot import {network}"):
        model, scale = build_imported_model(qkeras_network, str(network), class_names, inputs)
    with prefix_errors(str(network)):
        if not (verification := verify_against_qkeras(model, qkeras_network, VerificationInputs([], None, 0), scale)):
            raise PulsesmithError(f"QKeras does not agree with the imported model: {verification.first_mismatch}")
    return model
