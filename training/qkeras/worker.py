"""The request handler of the TensorFlow process. No other module may import this one, because it loads TensorFlow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import qkeras
import tensorflow as tf
import tf_keras as keras
from numpy.typing import NDArray
from tensorflow_model_optimization.sparsity import keras as sparsity

from pulsesmith.io.worker_process import Arrays, Packet, PacketSender
from pulsesmith.training.qkeras.layers import Chain, Function
from pulsesmith.training.qkeras.stages import train_three_stages


class _Network(NamedTuple):
    """A network's QDense and activation layers in two precisions."""

    float32_layers: list[Any]
    float64_layers: list[Any]


def handle_request(request: Packet, send: PacketSender) -> Packet:
    """Run the task "train", "weights" or "logits" of `request`, and return its arrays. `send` reports progress."""
    parameters, arrays = request
    task = parameters.pop("task")
    if task == "train":
        return Packet({}, train_three_stages(arrays, lambda progress: send(Packet(progress)), **parameters))
    network = _load_network(parameters["chain"], parameters["suffix"], arrays["content"].tobytes())
    return Packet({}, _get_weights(network) if task == "weights" else _compute_logits(network, arrays["inputs"]))


@lru_cache(maxsize=1)
def _load_network(chain_json: str, suffix: str, content: bytes) -> _Network:
    """Build the layers from the validated description `chain_json`, and load only the weights from `content`."""
    chain = Chain.model_validate_json(chain_json)
    # Keras matches weights to layers by order and class, so a layer without weights needs a placeholder.
    keras_model, layers = keras.Sequential([keras.Input((chain.inputs,))]), []
    for layer in chain.layers:
        keras_layer = qkeras.QActivation("linear")
        if layer.units:
            keras_layer = qkeras.QDense(
                layer.units,
                use_bias=bool(layer.bias_quantizer),
                kernel_initializer="zeros",
                kernel_quantizer=_build_quantizer(layer.kernel_quantizer),
                bias_quantizer=_build_quantizer(layer.bias_quantizer),
            )
        keras_model.add(sparsity.prune_low_magnitude(keras_layer) if layer.pruned else keras_layer)
        layers += [keras_layer, _build_activation(layer.activation)]
    with tempfile.TemporaryDirectory(prefix="pulsesmith-") as temporary_directory:
        path = Path(temporary_directory, f"network{suffix}")
        path.write_bytes(content)
        keras_model.load_weights(str(path))
    keras_model(np.zeros((1, chain.inputs), np.float32))  # A pruning wrapper applies its mask when it is called.
    return _Network(layers, [_convert_to_float64(layer) for layer in layers])


def _build_quantizer(function: Function | None) -> Any:
    return function and getattr(qkeras.quantizers, function.name)(**function.options)


def _build_activation(function: Function) -> Any:
    if function.name == "linear":
        return qkeras.QActivation("linear")
    layer_class = {"relu": keras.layers.ReLU, "rescaling": keras.layers.Rescaling}.get(function.name)
    return layer_class(**function.options) if layer_class else qkeras.QActivation(_build_quantizer(function))


def _convert_to_float64(layer: Any) -> Any:
    """Return an equivalent layer that computes in float64."""
    if not isinstance(layer, qkeras.QDense):
        return type(layer)(**layer.get_config() | {"dtype": "float64"})
    float64_layer = qkeras.QDense(layer.units, kernel_initializer="zeros", dtype="float64")
    float64_layer.build((None, layer.kernel.shape[0]))
    float64_layer.set_weights(_quantize_weights(layer))
    return float64_layer


def _quantize_weights(dense: Any) -> list[Any]:
    """Return the kernel and the bias that `dense` computes with. Quantizing in float64 could round differently."""
    kernel = dense.kernel_quantizer_internal(dense.kernel).numpy()
    bias = dense.bias_quantizer_internal(dense.bias).numpy() if dense.use_bias else np.zeros(dense.units)
    return [kernel.astype(np.float64), bias.astype(np.float64)]


def _get_weights(network: _Network) -> Arrays:
    """Return the quantized weights of the dense layers as kernel0, bias0, kernel1, and so on."""
    weights = {}
    for index, layer in enumerate(layer for layer in network.float64_layers if isinstance(layer, qkeras.QDense)):
        weights[f"kernel{index}"], weights[f"bias{index}"] = layer.get_weights()
    return weights


def _compute_logits(network: _Network, inputs: NDArray[Any]) -> Arrays:
    float32_logits = _apply_layers(network.float32_layers, inputs.astype(np.float32))
    with _patch_quantizers_to_float64():
        float64_logits = _apply_layers(network.float64_layers, inputs.astype(np.float64))
    return {"float64": float64_logits, "float32": float32_logits.astype(np.float64)}


def _apply_layers(layers: list[Any], inputs: NDArray[Any]) -> Any:
    activations = tf.constant(inputs)
    for layer in layers:
        activations = layer(activations)
    return activations.numpy()


@contextmanager
def _patch_quantizers_to_float64() -> Iterator[None]:
    """Replace only the casts of QKeras's quantizers, which use float32 regardless of their layer's dtype."""

    def cast_to_float64(value: Any, dtype: Any = None) -> Any:
        return tf.cast(value, tf.float64)

    def compute_power(base: Any, exponent: Any) -> Any:
        return tf.pow(cast_to_float64(base), cast_to_float64(exponent))

    overrides = {"cast": cast_to_float64, "cast_to_floatx": cast_to_float64, "pow": compute_power}
    with patch.object(qkeras.quantizers, "K", SimpleNamespace(**vars(keras.backend) | overrides)):
        yield
