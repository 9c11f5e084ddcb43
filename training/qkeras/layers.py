"""Parsing of the configuration in a Keras file into the supported layers.

A configuration can contain code: Lambda layers, modules to import, and text that QKeras evaluates. It is therefore
never passed to Keras, which gets only the description built here: numbers, and names from this module's tables.
"""

import ast
import math
from typing import Any

from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.stages.dense import MAX_UNITS

type Config = dict[str, Any]

MAX_LAYERS = 256

# The parameters of each quantizer, in QKeras's order.
_COMMON_PARAMETERS = "qnoise_factor var_name use_ste use_variables"
_QUANTIZER_PARAMETERS = {
    "quantized_bits": "bits integer symmetric keep_negative alpha use_stochastic_rounding scale_axis "
    f"{_COMMON_PARAMETERS}",
    "quantized_relu": "bits integer use_sigmoid negative_slope use_stochastic_rounding relu_upper_bound "
    f"is_quantized_clip {_COMMON_PARAMETERS}",
    "quantized_po2": "bits max_value use_stochastic_rounding quadratic_approximation log2_rounding "
    f"{_COMMON_PARAMETERS}",
    "ternary": "alpha threshold use_stochastic_rounding number_of_unrolls",
    "binary": "use_01 alpha use_stochastic_rounding",
    "stochastic_ternary": "alpha threshold temperature use_real_sigmoid number_of_unrolls",
    "stochastic_binary": "alpha temperature use_real_sigmoid",
}
_STRING_VALUES = ("auto_po2", "rnd", "floor")
_INTEGER_OPTIONS = ("bits", "integer", "number_of_unrolls", "scale_axis")
_FLOAT_ACTIVATIONS = ("linear", "relu", "softmax", "sigmoid")
_TRAINING_ONLY_LAYERS = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization")
_UNSUPPORTED_LAYER_MESSAGES = {
    "Dense": "the weights are floats: use QDense, with a kernel_quantizer and a bias_quantizer",
    "BatchNormalization": "the scales are floats: fold the layer into the preceding QDense, and retrain",
    "QBatchNormalization": "the layer is unsupported: fold it into the preceding QDense, and retrain",
    "Normalization": "the scales are floats: scale the inputs by a power of two instead",
    "Lambda": "the layer contains code, which is never run",
    "TFOpLambda": "the layer contains code, which is never run",
    **dict.fromkeys(("Sequential", "Functional"), "nested networks are unsupported: inline their layers"),
}


class Function(FrozenModel):
    """A quantizer, a float activation or `rescaling`, with its keyword arguments."""

    name: str
    options: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults


LINEAR = Function(name="linear")


class Layer(FrozenModel):
    """A QDense layer (if `units` is set), followed by an activation."""

    title: str
    """The layer's name and class, for error messages."""
    pruned: bool
    activation: Function = LINEAR
    units: int | None = None
    kernel_quantizer: Function | None = None
    bias_quantizer: Function | None = None
    """None if there is no bias."""


class Chain(FrozenModel):
    """A sequential network whose outputs are logits: a final softmax or sigmoid is removed."""

    inputs: int
    layers: tuple[Layer, ...]

    @property
    def outputs(self) -> int:
        """The number of logits."""
        return [layer.units for layer in self.layers if layer.units][-1]


def parse_chain(document: Config) -> Chain:
    """Return the layers of the Keras configuration `document`, or raise `PulsesmithError` if one is unsupported."""
    kind, entries = document["class_name"], document["config"].get("layers")
    if kind not in ("Sequential", "Functional", "Model") or not entries:
        raise PulsesmithError(
            f"the network is a {_abbreviate_value(kind)}, not a Sequential or functional model with layers"
        )
    if len(entries) > MAX_LAYERS:
        raise PulsesmithError(f"the network has {len(entries):,} layers; the maximum is {MAX_LAYERS}")
    layers = [_parse_layer(entry) for entry in entries if entry["class_name"] != "InputLayer"]
    if not any(layer.units for layer in layers):
        raise PulsesmithError(f"none of the network's {len(layers)} layers is a QDense; at least 1 is required")
    if kind != "Sequential":
        _validate_unbranched(document["config"])
    return Chain(inputs=_parse_input_count(document["config"]), layers=_remove_final_activation(layers))


def _parse_layer(entry: Config) -> Layer:
    kind, config = _unwrap_pruning(entry)
    title = f"layer {_abbreviate_value(config['name'])} ({_abbreviate_value(kind)[1:-1]})"
    with prefix_errors(title):
        fields = _parse_dense(config) if kind == "QDense" else {"activation": _parse_weightless_layer(kind, config)}
        if config.get("dtype") not in (None, "float32"):
            raise PulsesmithError(f"dtype must be float32, not {_abbreviate_value(config['dtype'])}")
    return Layer.model_validate({"title": title, "pruned": entry["class_name"] == "PruneLowMagnitude", **fields})


def _unwrap_pruning(entry: Config) -> tuple[str, Config]:
    inner_entry = entry["config"]["layer"] if entry["class_name"] == "PruneLowMagnitude" else entry
    return inner_entry["class_name"], inner_entry["config"]


def _parse_dense(config: Config) -> Config:
    if not 1 <= config["units"] <= MAX_UNITS:
        raise PulsesmithError(f"units must be from 1 to {MAX_UNITS}, not {config['units']}")
    fields = {"units": config["units"], "activation": _parse_activation(config["activation"])}
    for role in ("kernel", "bias")[: 1 + bool(config["use_bias"])]:
        if not (quantizer := config[f"{role}_quantizer"]):
            raise PulsesmithError(f"the {role} is not quantized: set a {role}_quantizer")
        fields[f"{role}_quantizer"] = _parse_function(quantizer, f"{role} quantizer", tuple(_QUANTIZER_PARAMETERS))
    return fields


def _parse_weightless_layer(kind: str, config: Config) -> Function:
    if kind in ("Flatten", *_TRAINING_ONLY_LAYERS):
        return LINEAR
    if kind in ("Activation", "QActivation"):
        return _parse_activation(config["activation"])
    if kind == "Softmax":
        _require_values(config, axis=(-1, 1, [-1], [1]))
        return Function(name="softmax")
    if kind == "ReLU":
        _require_values(config, negative_slope=(0,), threshold=(0,))
        return Function(name="relu", options={"max_value": _parse_option("max_value", config.get("max_value"))})
    if kind == "Rescaling":
        _require_values(config, offset=(0,))
        return Function(name="rescaling", options={"scale": float(_parse_option("scale", config["scale"]))})
    raise PulsesmithError(
        _UNSUPPORTED_LAYER_MESSAGES.get(kind, "only QDense layers, their activations, Flatten and Dropout are imported")
    )


def _parse_activation(value: Any) -> Function:
    function = _parse_function(
        value or "linear", "activation", ("quantized_relu", "quantized_bits", *_FLOAT_ACTIVATIONS)
    )
    _require_values(function.options, alpha=(None, 1), use_sigmoid=(0,), negative_slope=(0,), relu_upper_bound=(None,))
    return function


def _parse_function(value: str | Config, role: str, names: tuple[str, ...]) -> Function:
    name, arguments, keywords = (
        _parse_call(value) if isinstance(value, str) else (value["class_name"], [], value["config"])
    )
    if name not in names:
        raise PulsesmithError(f"the {role} {_abbreviate_value(name)} has no exact integer form: use {', '.join(names)}")
    parameters = _QUANTIZER_PARAMETERS.get(name, "").split()
    if len(arguments) > len(parameters) or not set(keywords) <= set(parameters):
        raise PulsesmithError(
            f"the {role} {name} has the arguments {_abbreviate_value([*arguments, *keywords])}, "
            f"but QKeras 0.9 accepts only: {', '.join(parameters) or 'none'}"
        )
    raw_options = dict(zip(parameters, arguments, strict=False)) | keywords
    options = {
        key: _parse_option(key, option)
        for key, option in raw_options.items()
        if key not in ("var_name", "use_variables")
    }
    _require_values(options, qnoise_factor=(1,))
    return Function(name=name, options=options)


def _parse_call(text: str) -> tuple[str, list[Any], Config]:
    """Read text such as "quantized_bits(8, 0, alpha=1)" without evaluating it."""
    try:
        match ast.parse(text.strip() if len(text) < 1000 else "", mode="eval").body:
            case ast.Name(name):
                return name, [], {}
            case ast.Call(ast.Name(name), arguments, keywords):
                keyword_values = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return name, [*map(ast.literal_eval, arguments)], keyword_values
    except SyntaxError, ValueError:
        pass
    raise PulsesmithError(
        f"{_abbreviate_value(text)} is not a quantizer call with literal arguments, and code is never run"
    )


def _parse_option(key: str, value: Any) -> Any:
    if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__"):
        value = value["config"]["value"]
    if value == "auto":
        raise PulsesmithError("alpha='auto' gives scales that are not powers of two: use 'auto_po2' or 1")
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if value is None or (value in range(33) if key in _INTEGER_OPTIONS else is_number or value in _STRING_VALUES):
        return value
    expected = "an integer from 0 to 32" if key in _INTEGER_OPTIONS else "one plain number"
    raise PulsesmithError(f"{key} must be {expected}, not {_abbreviate_value(value)}")


def _require_values(options: Config, **allowed_values: tuple[Any, ...]) -> None:
    for key, values in allowed_values.items():
        if key in options and options[key] not in values:
            raise PulsesmithError(
                f"{key}={_abbreviate_value(options[key])} has no exact integer form: it must be {values[0]}"
            )


def _validate_unbranched(config: Config) -> None:
    names = [entry["name"] for entry in config["layers"]]
    for previous_name, entry in zip(names, config["layers"][1:], strict=False):
        match entry["inbound_nodes"]:
            case [[[source, _, _, keywords]]] if source == previous_name and not any(keywords.values()):
                continue
        raise PulsesmithError(
            f"layer {_abbreviate_value(entry['name'])} must be applied once, to the preceding layer only"
        )
    if len(config["output_layers"]) != 1:
        raise PulsesmithError(f"the network has {len(config['output_layers'])} output layers; expected 1")


def _parse_input_count(config: Config) -> int:
    first_entry = config["layers"][0]
    # Older files have no InputLayer.
    shape = (first_entry["config"] | _unwrap_pruning(first_entry)[1]).get("batch_input_shape") or config.get(
        "build_input_shape"
    )
    sizes = shape[1:] if shape else []
    if not sizes or None in sizes or math.prod(sizes) != max(sizes) or not 2 <= max(sizes) <= 16_384:
        raise PulsesmithError(
            f"the input must be one row of 2 to 16,384 samples, but has the shape {_abbreviate_value(sizes)}"
        )
    kinds = [_unwrap_pruning(entry)[0] for entry in config["layers"]]
    if len(sizes) > 1 and "Flatten" not in kinds[: kinds.index("QDense")]:
        raise PulsesmithError(f"the input of shape {_abbreviate_value(sizes)} needs a Flatten before the first QDense")
    return int(max(sizes))


def _remove_final_activation(layers: list[Layer]) -> tuple[Layer, ...]:
    """Remove a final softmax or sigmoid, which preserves the order of the logits and so the decision."""
    last_index = max(index for index, layer in enumerate(layers) if layer.units or layer.activation != LINEAR)
    output_count = [layer.units for layer in layers if layer.units][-1]
    if layers[last_index].activation.name == ("sigmoid" if output_count == 1 else "softmax"):
        layers[last_index] = layers[last_index].model_copy(update={"activation": LINEAR})
    for layer in layers:
        if layer.activation.name in ("softmax", "sigmoid"):
            raise PulsesmithError(
                f"{layer.title}: a {layer.activation.name} is unsupported at this position: a network may only end in "
                "a softmax over several outputs, or in a sigmoid of one output"
            )
    return tuple(layers)


def _abbreviate_value(value: Any) -> str:
    return repr(value[:60]) if isinstance(value, str) else repr(value)[:60]
