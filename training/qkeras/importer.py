"""Construction of a complete integer model from a QKeras network and a description of its inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pulsesmith.errors import PulsesmithError, prefix_errors, require_choice
from pulsesmith.model import Conditioning, Input, Model
from pulsesmith.model.model import validate_stages
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.training.qkeras.conversion import compute_input_range, convert_network, is_input_scale_required
from pulsesmith.training.qkeras.network_file import Network


@dataclass(frozen=True, kw_only=True)
class InputDescription:
    """How a network's inputs follow from ADC codes. `import_qkeras` documents the fields."""

    sample_rate_hz: float
    adc_bits: int
    is_signed: bool
    scale: float | None
    polarity: str
    baseline: tuple[int, int] | int | None
    window: tuple[int, int] | None
    decimation: int
    record_length: int | None


def parse_input_scale(value: float | str) -> float:
    """Return `value`, a number or text such as "1/1024" or "2^-10", as a number, or raise `PulsesmithError`."""
    if not isinstance(value, str):
        return value
    try:
        powers = (term.replace("**", "^").partition("^") for term in value.split("/", 1))
        numerator, *denominator = (math.pow(float(base), float(exponent or 1)) for base, _, exponent in powers)
        return numerator / math.prod(denominator)
    except ValueError, ArithmeticError:
        raise PulsesmithError(f"--input-scale must be a number such as 1/1024, 2^-10 or 0.25, not {value!r}") from None


def build_imported_model(
    network: Network, path: str, classes: tuple[str, ...], inputs: InputDescription
) -> tuple[Model, float]:
    """Convert a network to an integer model.

    Args:
        network: The network.
        path: Its file, for error messages.
        classes: The class names, in the order of the network's outputs.
        inputs: How the network's inputs follow from ADC codes.

    Returns:
        The model, and the input scale that it assumes.

    Raises:
        PulsesmithError: `classes` or `inputs` do not match the network, or it has no exact integer form.
    """
    if len(classes) != (class_count := max(network.chain.outputs, 2)):
        raise PulsesmithError(f"--classes lists {len(classes)} classes, but {path} has {class_count}")
    conditioning = _build_conditioning(network.chain.inputs, inputs)
    model_input = _build_input(conditioning, inputs)
    validate_stages(model_input, conditioning, UNSCALED_SAMPLES)
    scale = network.input_scale if inputs.scale is None else inputs.scale
    with prefix_errors(path):
        point_range = compute_input_range(conditioning, model_input.adc)
        if scale is None and is_input_scale_required(network, point_range):
            raise PulsesmithError(
                "the input quantizer would clip nearly all unscaled ADC codes: "
                f"specify the factor used in training, such as --input-scale 1/{2**inputs.adc_bits}"
            )
        scale = 1 if scale is None else scale
        stages = convert_network(network, scale, point_range)._asdict()
        return Model(classes=classes, input=model_input, conditioning=conditioning, **stages), scale


def _build_conditioning(input_count: int, inputs: InputDescription) -> Conditioning:
    polarity, baseline, decimation = inputs.polarity.strip().lower(), inputs.baseline, inputs.decimation
    require_choice("polarity", polarity, ("positive", "negative"))
    if decimation < 1:
        raise PulsesmithError(f"--decimation must be at least 1, not {decimation}")
    start, stop = inputs.window or (0, input_count * decimation)
    if (point_count := max(-((start - stop) // decimation), 0)) != input_count:
        raise PulsesmithError(f"--window {start}:{stop} has {point_count} points, but the network takes {input_count}")
    baseline_fields: dict[str, object] = {"fixed_baseline": baseline or 0}
    if isinstance(baseline, Sequence):
        baseline_fields = {"baseline": {"start": baseline[0], "length": baseline[1] - baseline[0]}}
    window = {"start": start, "points": input_count, "decimation": decimation, "samples_per_point": 1}
    return Conditioning.model_validate({"polarity": polarity, "window": window, "normalise": "none", **baseline_fields})


def _build_input(conditioning: Conditioning, inputs: InputDescription) -> Input:
    if (record_length := inputs.record_length) is None:
        stops = (span.stop for span in (conditioning.window, conditioning.baseline) if span)
        window_stop = inputs.window[1] if inputs.window else conditioning.window.points * inputs.decimation
        record_length = max(*stops, window_stop)
    adc = {"bits": inputs.adc_bits, "signed": inputs.is_signed}
    return Input.model_validate({"record_length": record_length, "sample_rate_hz": inputs.sample_rate_hz, "adc": adc})
