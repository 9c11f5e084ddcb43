"""The three MLP training stages of Garcia et al. in TensorFlow. This module runs in the worker process."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import qkeras
import tensorflow as tf
import tf_keras as keras
from numpy.typing import NDArray
from tensorflow_model_optimization.sparsity import keras as pruning

from pulsesmith.training.qkeras.network_file import HEADER_BYTES, INPUT_SCALE
from pulsesmith.training.qkeras.process import Arrays, Message

# From the paper's section 4.1.
_BATCH_SIZE, _LEARNING_RATE, _PENALTY = 512, 1e-4, 1e-4
_INPUT_BITS, _FIRST_LAYER_BITS, _HIDDEN_BITS = 16, 16, 9
_OUTPUT_BITS, _OUTPUT_INTEGER_BITS = 18, 8

# This learning rate needs many steps, which the paper gets from 1.5 million events. Smaller sets are repeated.
_MIN_STEPS_PER_EPOCH = 512
_PROFILE_EVENT_COUNT = 2**14
# These limits keep every weight within the integer model's 16 bits.
_MAX_INTEGER_BITS, _MAX_OUTPUT_WEIGHT = 6, 63


def train_three_stages(
    arrays: Arrays,
    report: Callable[[Message], None],
    *,
    units: Sequence[int],
    weight_bits: int | None,
    sparsity: float,
    epochs: int,
    seed: int,
) -> Arrays:
    """Train a float network, then a quantized copy, and then prune that copy.

    Args:
        arrays: `points`, `labels`, `validation_points` and `validation_labels`.
        report: Receives the stage, the completed epochs and a status text.
        units: The output count of each layer.
        weight_bits: The width of all weights; by default the widths in the paper.
        sparsity: The fraction of weights to prune.
        epochs: The number of epochs in each stage.
        seed: The seed of the initial weights and the batch order.

    Returns:
        The float network's parameters for unscaled points (`float0`, ...), and the .h5 files `quantized` and `pruned`.
    """
    keras.backend.clear_session()
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(int(rng.integers(2**30)))
    scale, input_quantizer = _select_input_format(arrays["points"])
    inputs, validation_inputs = arrays["points"] * np.float32(scale), arrays["validation_points"] * np.float32(scale)
    training_loop = _TrainingLoop(
        inputs, arrays["labels"], validation_inputs, arrays["validation_labels"], epochs, rng, report
    )

    float_network = _build_float_network(inputs.shape[1], units)
    training_loop.fit_stage("float", float_network)
    profile_inputs = inputs[rng.permutation(len(inputs))[:_PROFILE_EVENT_COUNT]]
    quantized_network = _build_quantized_network(float_network, profile_inputs, input_quantizer, weight_bits)
    training_loop.fit_stage("quantized", quantized_network)
    files = {"quantized": _serialize_network(quantized_network, scale)}
    # The wrappers share their weights with `quantized_network`.
    schedule = pruning.ConstantSparsity(sparsity, begin_step=0)
    pruning_layers = [
        pruning.prune_low_magnitude(layer, schedule) if layer.weights else layer for layer in quantized_network.layers
    ]
    training_loop.fit_stage("pruned", keras.Sequential([keras.Input(inputs.shape[1:]), *pruning_layers]))
    files["pruned"] = _serialize_network(quantized_network, scale)

    first_kernel, *other_parameters = float_network.get_weights()
    return files | {f"float{index}": values for index, values in enumerate([first_kernel * scale, *other_parameters])}


def _select_input_format(points: NDArray[np.float32]) -> tuple[float, Any]:
    """Return the power of two that scales the RMS of `points` closest to 1, and a quantizer that covers their range."""
    rms = np.sqrt(np.einsum("ij,ij->", points, points, dtype=np.float64) / points.size)
    magnitude_bits = max(int(max(points.max(), -points.min())).bit_length(), _INPUT_BITS - 1)
    exponent = int(np.clip(np.rint(np.log2(max(rms, 1))), magnitude_bits - (_INPUT_BITS - 1), magnitude_bits))
    return 2.0**-exponent, qkeras.quantized_bits(_INPUT_BITS, magnitude_bits - exponent, alpha=1)


def _build_float_network(input_count: int, units: Sequence[int]) -> Any:
    penalty = keras.regularizers.L1(_PENALTY)
    network = keras.Sequential([keras.Input((input_count,))])
    for index, unit_count in enumerate(units, start=1):
        activation = "relu" if index < len(units) else None
        network.add(
            keras.layers.Dense(
                unit_count,
                activation,
                kernel_initializer="he_normal",
                kernel_regularizer=penalty,
                bias_regularizer=penalty,
            )
        )
    return network


def _build_quantized_network(float_network: Any, values: Any, input_quantizer: Any, weight_bits: int | None) -> Any:
    """Return a quantized copy of `float_network` with the paper's widths, and integer bits profiled on `values`."""
    penalty = keras.regularizers.L2(_PENALTY)
    network = keras.Sequential([keras.Input(values.shape[1:]), qkeras.QActivation(input_quantizer, name="input_bits")])
    for layer_number, dense in enumerate(float_network.layers, start=1):
        is_last = layer_number == len(float_network.layers)
        bits = _FIRST_LAYER_BITS if layer_number == 1 else _HIDDEN_BITS
        weights = np.concatenate([parameter.ravel() for parameter in dense.get_weights()])
        integer_bits = _select_integer_bits(qkeras.quantized_bits, weight_bits or bits, weights)
        kernel_format = (
            (_OUTPUT_BITS, _OUTPUT_INTEGER_BITS) if is_last and not weight_bits else (weight_bits or bits, integer_bits)
        )
        max_weight = min(2 ** kernel_format[1], _MAX_OUTPUT_WEIGHT)
        layer = qkeras.QDense(
            dense.units,
            kernel_quantizer=qkeras.quantized_bits(*kernel_format, alpha=1),
            bias_quantizer=qkeras.quantized_bits(bits, integer_bits, alpha=1),
            kernel_initializer="zeros",
            kernel_constraint=qkeras.Clip(-max_weight, max_weight),
            kernel_regularizer=penalty,
            bias_regularizer=penalty,
            name=f"dense{layer_number}",
        )
        network.add(layer)
        layer.set_weights(dense.get_weights())
        if not is_last:
            values = dense(values)
            integer_bits = _select_integer_bits(qkeras.quantized_relu, _HIDDEN_BITS, values.numpy())
            network.add(
                qkeras.QActivation(qkeras.quantized_relu(_HIDDEN_BITS, integer_bits), name=f"relu{layer_number}")
            )
    return network


def _select_integer_bits(quantizer: Any, bits: int, values: NDArray[np.float32]) -> int:
    """Return the number of integer bits that quantizes `values` with the least squared error."""
    errors = [
        np.square(quantizer(bits, integer_bits)(values) - values).sum() for integer_bits in range(_MAX_INTEGER_BITS + 1)
    ]
    return int(np.argmin(errors))


def _serialize_network(network: Any, scale: float) -> NDArray[np.uint8]:
    """Return the content of an .h5 file of `network`, with probabilities as outputs, as in the paper."""
    output_activation = "sigmoid" if network.output_shape[1] == 1 else "softmax"
    full_network = keras.Sequential(
        [keras.Input(network.input_shape[1:]), *network.layers, keras.layers.Activation(output_activation)]
    )
    content = io.BytesIO()
    with h5py.File(content, "w", userblock_size=HEADER_BYTES) as file:
        full_network.save(file, save_format="h5")
        file.attrs[INPUT_SCALE] = scale
    return np.frombuffer(content.getvalue(), np.uint8)


@dataclass(frozen=True)
class _TrainingLoop:
    """The data and the training loop that all stages use."""

    inputs: NDArray[np.float32]
    labels: NDArray[Any]
    validation_inputs: NDArray[np.float32]
    validation_labels: NDArray[Any]
    epochs: int
    rng: np.random.Generator
    report: Callable[[Message], None]

    def fit_stage(self, stage: str, network: Any) -> None:
        """Train `network`, whose outputs are logits, and report its progress as `stage`."""
        self.report({"stage": stage, "epoch": 0})
        optimizer = keras.optimizers.legacy.Adam(_LEARNING_RATE)
        pruning_callback = pruning.UpdatePruningStep()
        pruning_callback.set_model(network)
        pruning_callback.on_train_begin()

        def compute_logits(inputs: Any, is_training: bool) -> Any:
            outputs = network(inputs, training=is_training)
            return tf.pad(outputs, [[0, 0], [1, 0]]) if outputs.shape[1] == 1 else outputs

        # An epoch is one loop inside the graph, which avoids Python and input pipeline overhead between steps.
        @tf.function  # type: ignore[untyped-decorator]
        def run_epoch(inputs: Any, labels: Any, batches: Any) -> Any:
            total_loss = tf.constant(0.0)
            for batch in batches:
                with tf.GradientTape() as tape:
                    outputs = compute_logits(tf.gather(inputs, batch), True)
                    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(labels, batch), outputs)
                    loss = tf.reduce_mean(losses) + tf.add_n(network.losses)
                optimizer.minimize(loss, network.trainable_weights, tape=tape)
                total_loss += loss
            return total_loss / len(batches)

        inputs, labels = tf.constant(self.inputs), tf.constant(self.labels, tf.int32)
        for epoch in range(1, self.epochs + 1):
            status = f"loss {run_epoch(inputs, labels, self._shuffle_batches()):.4f}"
            pruning_callback.on_epoch_end(epoch)
            if len(self.validation_labels):
                is_correct = np.argmax(compute_logits(self.validation_inputs, False), axis=1) == self.validation_labels
                status += f", {is_correct.mean():.2%} validation accuracy"
            self.report({"stage": stage, "epoch": epoch, "status": status})

    def _shuffle_batches(self) -> NDArray[np.int32]:
        """Return one epoch's batches: all events in random order, repeated as often as needed."""
        event_count = len(self.labels)
        epoch_size = max(-(-event_count // _BATCH_SIZE), _MIN_STEPS_PER_EPOCH) * _BATCH_SIZE
        repeated_indices = np.tile(np.arange(event_count, dtype=np.int32), (-(-epoch_size // event_count), 1))
        return self.rng.permuted(repeated_indices, axis=1).ravel()[:epoch_size].reshape(-1, _BATCH_SIZE)
