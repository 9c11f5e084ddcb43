"""Conversion of a QKeras network to integer layers that compute exactly the same values.

Every value in such a network is an integer multiple of a power of two, its step. The model stores the multiples.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Adc, Conditioning, Decision, Dense, Floats, Model, Range, Samples
from pulsesmith.model.arithmetic import INT16, INT32
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.training.qkeras.layers import Function
from pulsesmith.training.qkeras.network_file import Network
from pulsesmith.training.quantization import remove_dead_units

_MIN_SCORE_STEP = 2.0**-30


class ConvertedStages(NamedTuple):
    """The stages of a model that come from the network."""

    features: Samples
    layers: tuple[Dense, ...]
    decision: Decision


class _Activation(NamedTuple):
    """Rounding to the nearest `step` (if set) with ties to even, followed by clipping."""

    step: float | None = None
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class _Stage:
    """A dense layer and all operations up to the next dense layer."""

    title: str
    weights: Floats
    biases: Floats
    activation: _Activation


def convert_network(network: Network, scale: float, point_range: Range) -> ConvertedStages:
    """Return the integer stages of `network`, whose inputs are `scale` times integers in `point_range`.

    Raises `PulsesmithError` if the network has no exact integer form.
    """
    gain, input_quantizer, stages = _extract_stages(network)
    step = _validate_power_of_two("the input scale", scale) * gain
    if not (features := _build_features(input_quantizer, step, point_range)):
        features, stages = UNSCALED_SAMPLES, [*_prepend_quantizer_layer(input_quantizer, stages[0]), *stages[1:]]
    step, offset, layers = step * 2**features.shift, 0.0, []
    for stage in stages:
        offset_stage = replace(stage, biases=stage.biases + offset * stage.weights.sum(axis=1))
        with prefix_errors(stage.title):
            layer, step, offset = _convert_stage(offset_stage, step, is_hidden=stage is not stages[-1])
        layers.append(layer)
    if step < _MIN_SCORE_STEP:
        raise PulsesmithError(f"the logits have {-math.log2(step):.0f} fractional bits, but a score holds at most 30")
    decision = Decision(kind="margin", shift=max(int(math.log2(step)), 0), unit=max(int(1 / step), 1))
    return ConvertedStages(features, remove_dead_units(layers), decision)


def compute_input_range(conditioning: Conditioning, adc: Adc) -> Range:
    """Return the range of the points from `conditioning` on `adc`.

    A fixed baseline narrows it, so that an input quantizer may never clip.
    """
    if conditioning.baseline or conditioning.area:
        return conditioning.compute_point_range(adc)
    factor = conditioning.sign * conditioning.window.samples_per_point
    return Range(*sorted(factor * (code - conditioning.fixed_baseline) for code in adc.range))


def compute_logit_step(decision: Decision) -> float:
    """Return the logit that one count of the last layer represents under `decision`."""
    return 2.0**decision.shift / decision.unit


def format_scale(scale: float) -> str:
    """Return `scale`, a power of two, as a fraction such as 1/1024."""
    return str(Fraction(scale))


def infer_input_scale(network: Network, model: Model) -> float:
    """Return the input scale with which `network` was converted to `model`, from the ratio of their weights."""

    def compute_max_exponent(weights: Floats) -> float:
        return math.log2(np.abs(weights).max()) if weights.any() else 0

    assert model.features.kind == "samples" and model.decision.kind == "margin"
    gain, _, stages = _extract_stages(network)
    model_exponent = (
        sum(compute_max_exponent(layer.matrix) - layer.shift for layer in model.layers) - model.features.shift
    )
    return (
        compute_logit_step(model.decision)
        / gain
        * 2.0 ** round(model_exponent - sum(compute_max_exponent(stage.weights) for stage in stages))
    )


def is_input_scale_required(network: Network, point_range: Range) -> bool:
    """Return whether the input quantizer of `network` would clip nearly all of `point_range`."""
    gain, input_quantizer, _ = _extract_stages(network)
    return input_quantizer.high / gain < point_range.magnitude / 16


def has_constant_output(network: Network) -> bool:
    """Return whether `network` has no path of nonzero weights from an input to the margin."""
    return not _extract_stages(network)[2][0].weights.any()


def _extract_stages(network: Network) -> tuple[float, _Activation, list[_Stage]]:
    """Return the input gain, the input quantizer and the dense layers, of which the last computes the margin."""
    gain, weights, activations, dense_layers = 1.0, iter(network.weights), [_Activation()], []
    for layer in network.chain.layers:
        with prefix_errors(layer.title):
            if layer.units:
                dense_layers.append((layer.title, *next(weights)))
                activations.append(_Activation())
                if not all(np.isfinite(values).all() for values in dense_layers[-1][1:]):
                    raise PulsesmithError("the weights and biases are not all finite: they contain NaN or infinity")
            if layer.activation.name != "rescaling":
                activations[-1] = _compose_activations(activations[-1], layer.activation)
            elif activations == [_Activation()]:
                gain *= _validate_power_of_two("the Rescaling scale", layer.activation.options["scale"])
            else:
                raise PulsesmithError("Rescaling is supported only before all dense layers and activations")
    stages = [
        _Stage(*dense_layer, activation) for dense_layer, activation in zip(dense_layers, activations[1:], strict=True)
    ]
    return gain, activations[0], _zero_dead_units(_append_margin(stages))


def _compose_activations(first_activation: _Activation, function: Function) -> _Activation:
    """Return one activation that equals `first_activation` followed by `function`."""
    second_activation = _parse_activation(function)
    if first_activation.step and second_activation.step and first_activation.step != second_activation.step:
        raise PulsesmithError(
            f"the quantizer's step {second_activation.step:g} must equal the preceding one, {first_activation.step:g}"
        )
    activation = _Activation(
        first_activation.step or second_activation.step,
        max(first_activation.low, second_activation.low),
        min(first_activation.high, second_activation.high),
    )
    if activation.high <= 0 or (activation.step and activation.high % activation.step):
        raise PulsesmithError(
            f"a ReLU's max_value must be a positive multiple of its quantizer's step, not {activation.high}"
        )
    return activation


def _parse_activation(function: Function) -> _Activation:
    options = function.options
    if function.name == "linear":
        return _Activation()
    if function.name == "relu":
        return _Activation(None, 0, math.inf if options.get("max_value") is None else options["max_value"])
    is_signed = function.name == "quantized_bits" and bool(options.get("keep_negative", True))
    full_scale, magnitude_bits = 2.0 ** options.get("integer", 0), options.get("bits", 8) - is_signed
    if not 1 <= magnitude_bits <= 24:
        raise PulsesmithError(f"an activation needs 1 to 24 bits besides its sign, not {magnitude_bits}")
    step = full_scale / 2**magnitude_bits
    return _Activation(step, is_signed * (step * options.get("symmetric", 0) - full_scale), full_scale - step)


def _append_margin(stages: list[_Stage]) -> list[_Stage]:
    """Replace two outputs with their difference, adding a layer if the last activation requires one."""
    last_stage = stages[-1]
    output_count = len(last_stage.biases)
    if output_count == 1 and last_stage.activation.low == 0:
        raise PulsesmithError(f"{last_stage.title}: a single output must be a logit, but this one is never negative")
    output_matrix = np.array([[-1.0, 1.0]]) if output_count == 2 else np.eye(output_count)
    if last_stage.activation == _Activation():
        title = last_stage.title + ", as the difference of its two outputs" * (output_count == 2)
        return [
            *stages[:-1],
            _Stage(title, output_matrix @ last_stage.weights, output_matrix @ last_stage.biases, last_stage.activation),
        ]
    if output_count == 2 or not last_stage.activation.step:
        return [*stages, _Stage(last_stage.title, output_matrix, np.zeros(len(output_matrix)), _Activation())]
    return stages


def _zero_dead_units(all_stages: list[_Stage]) -> list[_Stage]:
    """Zero the units that the next layer ignores: "auto_po2" gives their decayed weights very small steps."""
    stages = list(all_stages)
    for index in reversed(range(len(stages) - 1)):
        stage, is_live = stages[index], np.count_nonzero(stages[index + 1].weights, axis=0) > 0
        stages[index] = replace(stage, weights=stage.weights * is_live[:, None], biases=stage.biases * is_live)
    return stages


def _build_features(input_quantizer: _Activation, step: float, point_range: Range) -> Samples | None:
    """Return the input quantizer as a feature stage, or None if it clips between two codes."""
    output_step = max(input_quantizer.step or 0, step)
    unclipped_features = Samples(
        kind="samples", **_build_requantization_fields(int(math.log2(output_step / step)), None)
    )
    output_range = Range.union(
        [unclipped_features.compute_requantized_range(point_range), Range(0, 1)]
    )  # Limits must reach above zero.
    low = max(input_quantizer.low / output_step, output_range.low)
    high = min(input_quantizer.high / output_step, output_range.high)
    if low % 1 or high % 1:
        return None
    return (
        unclipped_features
        if (low, high) == output_range
        else Samples(kind="samples", **_build_requantization_fields(unclipped_features.shift, (int(low), int(high))))
    )


def _prepend_quantizer_layer(input_quantizer: _Activation, first_stage: _Stage) -> tuple[_Stage, _Stage]:
    """Return a layer that implements the input quantizer, and the first layer adapted to it.

    `_convert_stage` offsets signed values, and the next bias compensates, which can exceed 32 bits with 16-bit weights.
    Padding inputs that are always zero, with weights that make each row sum to zero, remove that compensation.
    """
    step, input_count = _find_common_step(first_stage.weights), first_stage.weights.shape[1]
    sums, max_weight = first_stage.weights.sum(axis=1, keepdims=True) / step, np.abs(first_stage.weights).max() / step
    padding_count = math.ceil(np.abs(sums).max() / max(max_weight - 1, 1)) if input_quantizer.low else 0
    padding_weights = (np.arange(padding_count) - sums) // max(padding_count, 1) * step
    quantizer_stage = _Stage(
        "the input quantizer",
        np.eye(input_count + padding_count, input_count),
        np.zeros(input_count + padding_count),
        input_quantizer,
    )
    return quantizer_stage, replace(first_stage, weights=np.hstack([first_stage.weights, padding_weights]))


def _convert_stage(stage: _Stage, input_step: float, is_hidden: bool) -> tuple[Dense, float, float]:
    """Return the integer layer, its output step, and the value that an output of zero represents."""
    step, low, high = stage.activation
    if is_hidden and low == -math.inf:
        raise PulsesmithError("a hidden layer needs an activation, but this one is linear: add a quantized_relu")
    # The model's hidden outputs are unsigned, so a signed activation is offset by its minimum.
    offset = low if is_hidden else 0.0
    weights, biases = stage.weights * input_step, stage.biases - offset
    accumulator_step = _find_common_step(
        np.concatenate([weights.ravel(), biases, [step or (high if high < math.inf else 0)]])
    )
    step = step or accumulator_step
    if offset / step % 2 and step > accumulator_step:
        raise PulsesmithError("the activation quantized_bits(symmetric=1) has no exact integer form: use symmetric=0")
    limits = None if high == math.inf else (int((low - offset) / step), int((high - offset) / step))
    layer = Dense(
        kind="dense",
        activation="relu" if is_hidden else "none",
        weights=_convert_to_integers("weights", weights / accumulator_step, INT16),
        biases=_convert_to_integers("biases", biases / accumulator_step, INT32),
        **_build_requantization_fields(int(math.log2(step / accumulator_step)), limits),
    )
    return layer, step, offset


def _find_common_step(values: Floats) -> float:
    """Return the largest power of two of which all `values` are multiples."""
    fractions, exponents = np.frexp(values[values != 0])
    digits = (fractions * 2**53).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(np.float64), exponents - 53).min()) if len(digits) else 1.0


def _convert_to_integers(name: str, values: Floats, limits: Range) -> Any:
    if not limits.contains(value_range := Range(int(values.min()), int(values.max()))):
        raise PulsesmithError(
            f"the {name} need {value_range.signed_bits} bits at the common step of weights, biases and activation, "
            f"but the maximum is {limits.signed_bits}: use fewer bits, and quantized_bits with alpha=1"
        )
    return values.astype(np.int64).tolist()


def _build_requantization_fields(shift: int, limits: tuple[int, int] | None) -> dict[str, Any]:
    return {"shift": shift, "rounding_mode": "even" if shift else "up", "limits": limits}


def _validate_power_of_two(name: str, value: float) -> float:
    if not 2.0**-40 <= value <= 2.0**20:
        raise PulsesmithError(f"{name} must be from 2^-40 to 2^20, not {value:g}")
    if value != 2.0 ** (exponent := round(math.log2(value))):
        raise PulsesmithError(
            f"{name} must be a power of two for integers to be exact, but is {value:.9g}: "
            f"the nearest is {format_scale(2.0**exponent)}, so check the network's accuracy with that, or retrain it"
        )
    return value
