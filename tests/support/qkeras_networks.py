"""A script that saves typical QKeras networks, and the outputs that Keras computes for them, into a directory."""

import os
import sys
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tf_keras as keras
from qkeras import QActivation, QDense, binary, quantized_bits, quantized_po2, quantized_relu, ternary
from tensorflow_model_optimization.sparsity.keras import prune_low_magnitude
from tf_keras import layers

INPUT_COUNT = 12
rng = np.random.default_rng(0)


def make_dense(units, kernel="quantized_bits(6,0,alpha=1)", bias="quantized_bits(6,0)", **options):
    return QDense(units, kernel_quantizer=kernel, bias_quantizer=bias, use_bias=bool(bias), **options)


def make_activation(quantizer="quantized_relu(6,1)"):
    return QActivation(quantizer)


def build_sequential(*network_layers, shape=(INPUT_COUNT,)):
    return randomize_weights(keras.Sequential([keras.Input(shape), *network_layers]))


def build_functional(*network_layers):
    values = inputs = keras.Input((INPUT_COUNT,))
    for layer in network_layers:
        values = layer(values)
    return randomize_weights(keras.Model(inputs, values))


def randomize_weights(network):
    network.set_weights(
        [rng.normal(0, 0.4 if weight.ndim == 2 else 0.2, weight.shape) for weight in network.get_weights()]
    )
    return network


def build_basic_network():
    return build_sequential(make_dense(8), make_activation(), make_dense(3), layers.Activation("softmax"))


def build_pruned_network():
    """Return a network as saved during training, before its pruning masks are applied."""
    network = prune_low_magnitude(build_basic_network())
    for weight in network.weights:
        if "mask" in weight.name:
            weight.assign(rng.random(weight.shape) < 0.5)
    return network


def build_dead_unit_network():
    network = build_sequential(
        make_dense(8, "quantized_bits(6)"), make_activation(), make_dense(3, "quantized_bits(6)")
    )
    first_kernel, _, second_kernel, _ = weights = network.get_weights()
    first_kernel[:, 2] *= 1e-5
    second_kernel[2] *= 1e-5
    network.set_weights(weights)
    return network


def build_wide_network():
    """Return a network with the first layer of Garcia et al., whose sums exceed the precision of float32."""
    quantizer = "quantized_bits(16,0,alpha=1)"
    network_layers = (
        make_activation("quantized_bits(16,0)"),
        make_dense(32, quantizer, quantizer),
        make_activation("quantized_relu(16,1)"),
    )
    return build_sequential(*network_layers, make_dense(3, "quantized_bits(9,0,alpha=1)"))


def build_branched_network():
    inputs = keras.Input((INPUT_COUNT,))
    return keras.Model(inputs, [make_dense(3)(inputs), make_dense(3)(inputs)])


def build_nan_network():
    network = build_basic_network()
    network.set_weights([weight * np.nan for weight in network.get_weights()])
    return network


# The sums of these networks fit float32, so Keras's outputs are exact.
FLOAT32_EXACT_NETWORKS = {
    "plain": build_basic_network,
    "pruned": build_pruned_network,
    "dead_unit": build_dead_unit_network,
    "functional": lambda: build_functional(
        make_dense(8, quantized_bits(5), quantized_bits(5), activation=quantized_relu(4)),
        layers.Dropout(0.5),
        make_dense(3, quantized_bits(5, alpha="auto_po2"), activation="softmax"),
    ),
    "flattened": lambda: build_sequential(
        layers.Flatten(),
        make_dense(8, bias=None),
        layers.Activation(quantized_relu(5)),
        make_dense(3),
        shape=(INPUT_COUNT, 1),
    ),
    "coarse_input": lambda: build_sequential(
        make_activation("quantized_bits(5,0,1)"), make_dense(8), make_activation(), make_dense(3), layers.Softmax()
    ),
    "fine_input": lambda: build_sequential(
        make_activation("quantized_bits(12,0)"), make_dense(8), make_activation(), make_dense(3)
    ),
    "rescaled": lambda: build_sequential(
        layers.Rescaling(0.5), make_activation("quantized_relu(6)"), make_dense(8), make_activation(), make_dense(3)
    ),
    "few_bits": lambda: build_sequential(
        make_dense(16, quantized_po2(4, 1), quantized_po2(4)),
        make_activation(),
        make_dense(16, ternary()),
        make_activation("quantized_relu(6,3)"),
        make_dense(16, "ternary(alpha=1)"),
        make_activation("quantized_relu(6,3)"),
        make_dense(3, binary()),
    ),
    "plain_relu": lambda: build_sequential(
        make_dense(8, activation="relu"), make_dense(8), layers.ReLU(1.5), make_activation(), make_dense(3)
    ),
    "signed_hidden": lambda: build_sequential(
        make_dense(8), make_activation("quantized_bits(5,1)"), make_dense(3), make_activation("quantized_bits(6,1)")
    ),
    "one_layer": lambda: randomize_weights(keras.Sequential([make_dense(3, input_shape=(INPUT_COUNT,))])),
    "sigmoid": lambda: build_sequential(make_dense(8), make_activation(), make_dense(1, activation="sigmoid")),
    "two_outputs": lambda: build_sequential(make_dense(8), make_activation(), make_dense(2), layers.Softmax()),
    "two_clipped": lambda: build_sequential(
        make_dense(8), make_activation(), make_dense(2), make_activation("quantized_bits(4,0)")
    ),
}
OTHER_NETWORKS = {
    "wide": build_wide_network,
    "branched": build_branched_network,
    "not_finite": build_nan_network,
    "float": lambda: build_sequential(make_dense(8), make_activation(), layers.Dense(3, name="out")),
    "float_bias": lambda: build_sequential(QDense(3, kernel_quantizer="ternary")),
    "batch_norm": lambda: build_sequential(
        make_dense(8), layers.BatchNormalization(), make_activation(), make_dense(3)
    ),
    "lambda": lambda: build_sequential(layers.Lambda(lambda x: x / 2), make_dense(3)),
    "tanh": lambda: build_sequential(make_dense(8), make_activation("quantized_tanh(4)"), make_dense(3)),
    "leaky": lambda: build_sequential(
        make_dense(8), make_activation("quantized_relu(4,negative_slope=0.25)"), make_dense(3)
    ),
    "auto": lambda: build_sequential(make_dense(3, "quantized_bits(4,alpha='auto')")),
    "odd_alpha": lambda: build_sequential(make_dense(3, "ternary(alpha=0.3)")),
    "many_bits": lambda: build_sequential(make_dense(3, "quantized_bits(20,0,alpha=1)", name="fat")),
    "no_activation": lambda: build_sequential(make_dense(8), make_dense(3)),
    "symmetric": lambda: build_sequential(make_dense(8), make_activation("quantized_bits(5,1,1)"), make_dense(3)),
    "sigmoids": lambda: build_sequential(make_dense(3, activation="sigmoid")),
    "constant": lambda: build_sequential(make_dense(3, "quantized_bits(2,6,alpha=1)")),
    "odd_rescaling": lambda: build_sequential(layers.Rescaling(1 / 255), make_dense(3)),
}


def main(directory):
    records = np.load(directory / "records.npy")
    for name, build_network in (FLOAT32_EXACT_NETWORKS | OTHER_NETWORKS).items():
        network = build_network()
        network.save(directory / f"{name}.h5")
        if name in ("plain", "pruned", "functional", "lambda"):
            network.save(directory / f"{name}.keras")
        if name in FLOAT32_EXACT_NETWORKS:
            outputs = network(((records - 512) / 256).astype(np.float32).reshape(-1, *network.input_shape[1:]))
            np.save(directory / f"{name}.npy", getattr(outputs, "_keras_logits", outputs))
    build_basic_network().save_weights(directory / "weights_only.h5")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
