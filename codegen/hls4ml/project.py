"""Generation of the hls4ml project of a network. Importing this module imports hls4ml."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from hls4ml.backends import get_backend
from hls4ml.model import ModelGraph
from hls4ml.writer.vitis_writer import VitisWriter

from pulsesmith.codegen.hls4ml.network import Network
from pulsesmith.model import Floats
from pulsesmith.testing.vectors import generate_selftest_records


class _ProjectWriter(VitisWriter):  # type: ignore[misc]
    def write_yml(self, model: Any) -> None:
        """Write nothing. The inherited method imports Keras, and records the path of the temporary directory."""


def generate_project_files(network: Network, fpga_part: str, clock_mhz: float) -> dict[str, bytes]:
    """Run hls4ml's writer.

    Args:
        network: The layers and their types.
        fpga_part: The part number of the device.
        clock_mhz: The target clock frequency.

    Returns:
        The content of each file of the project, by its path in the output directory.
    """
    layers, hls_config = _build_layer_list(network)
    # Weights in text files would be a second copy that only simulation reads.
    config = get_backend("Vitis").create_initial_config(fpga_part, 1000 / clock_mhz, write_weights_txt=False)
    config |= {
        "Backend": "Vitis",
        "ProjectName": network.function,
        "Stamp": network.model.hash,
        "HLSConfig": hls_config,
    }
    with tempfile.TemporaryDirectory(prefix="pulsesmith-") as temporary_directory:
        graph = ModelGraph.from_layer_list(config | {"OutputDir": temporary_directory}, layers)
        _ProjectWriter().write_hls(graph)
        paths = (path for path in sorted(Path(temporary_directory).rglob("*")) if path.is_file())
        files = {path.relative_to(temporary_directory).as_posix(): path.read_bytes() for path in paths}
    inputs, *_, logits = network.compute_activations(generate_selftest_records(network.model))
    top_file = f"firmware/{network.function}.cpp"
    files |= {
        # Vitis HLS allows this pragma only in the top function, which the network is not when the core calls it.
        top_file: re.sub(rb" *#pragma HLS INTERFACE .*\n", rb"#ifndef WITHIN_CORE\n\g<0>#endif\n", files[top_file]),
        # JSON is valid YAML.
        "hls4ml_config.yml": json.dumps(graph.config.config | {"OutputDir": "."}, indent=2).encode() + b"\n",
        "tb_data/tb_input_features.dat": _format_table(inputs),
        "tb_data/tb_output_predictions.dat": _format_table(logits),
    }
    return {f"{network.directory}/{file_name}": content for file_name, content in files.items()}


def _build_layer_list(network: Network) -> tuple[list[dict[str, object]], dict[str, object]]:
    """Return the layers in the format of hls4ml's converters, and their `HLSConfig`."""
    layers: list[dict[str, object]] = []
    layer_configs: dict[str, object] = {}

    def add_layer(kind: str, name: str, types: dict[str, object], reuse_factor: int = 1, **attributes: object) -> None:
        layers.append({"class_name": kind, "name": name, **attributes})
        precision = {role: str(fixed_type) for role, fixed_type in types.items()}
        layer_configs[name] = {"Precision": precision, "ReuseFactor": reuse_factor}

    add_layer("InputLayer", "features", {"result": network.input_type}, input_shape=[network.input_count])
    for number, layer in enumerate(network.layers, start=1):
        is_hidden, (output_count, input_count) = number < len(network.layers), layer.weights.shape
        types: dict[str, object] = {"weight": layer.weight_type, "bias": layer.bias_type, "accum": layer.sum_type}
        types["result"] = layer.sum_type if is_hidden else layer.output_type
        tables = {"weight_data": layer.weights.T, "bias_data": layer.biases}
        add_layer("Dense", f"dense_{number}", types, layer.reuse_factor, n_in=input_count, n_out=output_count, **tables)
        if is_hidden:
            add_layer("Activation", f"relu_{number}", {"result": layer.output_type}, activation="relu")
    # The default precision applies only to the ReLU lookup tables, which are unused.
    model_config = {
        "Precision": str(network.input_type),
        "ReuseFactor": network.reuse_factor,
        "Strategy": network.strategy,
    }
    if network.strategy == "Latency":
        model_config["PipelineInterval"] = network.reuse_factor
    return layers, {"Model": model_config, "LayerName": layer_configs}


def _format_table(rows: Floats) -> bytes:
    return "".join(" ".join(map(str, row)) + "\n" for row in rows.astype(int).tolist()).encode()
