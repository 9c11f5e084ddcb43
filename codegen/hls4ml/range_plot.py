"""A plot of each layer's value ranges against its fixed-point types."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pulsesmith.codegen.hls4ml.network import FixedType, Network
from pulsesmith.model import Floats
from pulsesmith.testing.vectors import random_records

_MAX_SAMPLE_COUNT = 2**19
_TYPE_COLOR, _VALUE_COLOR = "#dddddd", "#1f77b4"


def plot_ranges(network: Network) -> bytes:
    """Return the plot for `network` as a PNG. Activations come from seeded random records, as a model holds no data."""
    model = network.model
    record_count = min(max(_MAX_SAMPLE_COUNT // model.input.record_length, 4), 1000)
    activations = network.compute_activations(random_records(model, record_count))
    rows: list[tuple[str, Floats, FixedType]] = [("inputs", activations[0], network.input_type)]
    for number, (layer, inputs, outputs) in enumerate(
        zip(network.layers, activations, activations[1:], strict=False), start=1
    ):
        # With a divisor, the model's biases are the divisor's weights, and the hls4ml biases are zero.
        weights, biases = layer.weights, (layer.biases, layer.bias_type)
        if model.conditioning.divides:
            weights, biases = weights[:, :-1], (weights[:, -1], layer.weight_type)
        rows += [
            (f"layer {number} weights", weights, layer.weight_type),
            (f"layer {number} biases", *biases),
            (f"layer {number} sums", inputs @ layer.weights.T + layer.biases, layer.sum_type),
            (f"layer {number} outputs", outputs, layer.output_type),
        ]

    figure = Figure(figsize=(11, 1.6 + 0.3 * len(rows)))
    # A fixed layout is drawn once, and a constrained one twice.
    figure.subplots_adjust(0.13, 1 / figure.get_figheight(), 0.66, 1 - 0.4 / figure.get_figheight())
    axes = figure.subplots()
    for row_index, (_, values, fixed_type) in enumerate(rows):
        integer_bits = np.log2(fixed_type.code_range.magnitude + 1.0) - fixed_type.fraction_bits
        axes.barh(row_index, integer_bits + fixed_type.fraction_bits, 0.8, -fixed_type.fraction_bits, color=_TYPE_COLOR)
        if len(exponents := np.log2(np.abs(values[values != 0]))):
            minimum, lower_quartile, median, upper_quartile, maximum = np.percentile(exponents, [0, 25, 50, 75, 100])
            axes.plot([minimum, maximum], [row_index] * 2, "|-", color=_VALUE_COLOR)
            axes.barh(row_index, upper_quartile - lower_quartile, 0.45, lower_quartile, color=_VALUE_COLOR)
            axes.plot(median, row_index, "k|", markersize=10)
        annotation = f"{fixed_type}, {np.mean(values == 0):.0%} zeros"
        axes.text(1.01, row_index, annotation, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(rows)), [title for title, *_ in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="log2 of the magnitude, without zeros")
    axes.set_title(f"Model {model.hash}: values and their types, on {record_count:,} random records")
    legend_handles = {
        "range of the type": Patch(color=_TYPE_COLOR),
        "all values": Line2D([], [], color=_VALUE_COLOR),
        "interquartile range": Patch(color=_VALUE_COLOR),
        "median": Line2D([], [], color="black", marker="|", linestyle="", markersize=10),
    }
    figure.legend(legend_handles.values(), legend_handles, loc="lower center", ncols=len(legend_handles), frameon=False)
    figure.savefig(png_buffer := io.BytesIO(), format="png", dpi=100, metadata={"Software": "pulsesmith"})
    return png_buffer.getvalue()
