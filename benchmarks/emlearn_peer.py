"""A model's dense layers in emlearn, on the Cortex-M4's FPU, as the peer of the default model.

emlearn has no pulse features, so the peer keeps the generated baseline, search, gates, cut and rejection. The
comparison therefore favours it: only the layers differ.
"""

import sys
from pathlib import Path

import emlearn
import jinja2
import numpy as np

import pulsesmith as ps
from pulsesmith.model import Records
from pulsesmith.targets import Cost
from pulsesmith.targets.mcu.qemu import Board, QemuRunner
from pulsesmith.targets.output_directory import OutputDirectory

MIN_AGREEMENT = 0.999
LAYER_CALL = "    run_layers(features.values, outputs);"
PEER_CALL = "    void run_emlearn(const feature_t *, output_t *);\n    run_emlearn(features.values, outputs);"
# The fastest form: emlearn's layer function is inlined with constant sizes and weights, without the copies and checks
# of its generated wrappers. Its fixed-point layers are not implemented in release 0.23.
SOURCE_TEMPLATE = """
#pragma GCC optimize("O3", "fast-math", "unroll-loops")
#include <eml_net.h>

__attribute__((flatten)) void run_emlearn(const int16_t *features, int32_t *outputs)
{
    float values_0[{{ layers[0].matrix.shape[1] }}];
    for (int i = 0; i < {{ layers[0].matrix.shape[1] }}; i++) values_0[i] = features[i];
{% for layer in layers %}
    {% set unit_count, input_count = layer.matrix.shape %}
    static const float weights_{{ loop.index }}[] = { {{ (layer.matrix.T.ravel() / 2**layer.shift) | join(", ") }} };
    static const float biases_{{ loop.index }}[] = {
        {% for bias in layer.biases %}{{ bias / 2**layer.shift }}, {% endfor %}
    };
    float values_{{ loop.index }}[{{ unit_count }}];
    eml_net_forward(values_{{ loop.index0 }}, {{ input_count }}, weights_{{ loop.index }}, biases_{{ loop.index }},
                    EmlNetActivation{{ "Identity" if loop.last else "Relu" }},
                    values_{{ loop.index }}, {{ unit_count }});
{% endfor %}
    for (int i = 0; i < {{ layers[-1].biases | length }}; i++) outputs[i] = (int32_t)values_{{ layers | length }}[i];
}
"""


def measure_emlearn(model: ps.Model, board: Board, records: Records, build_directory: Path) -> tuple[Cost, str]:
    """Return the cost of the gates `model` with emlearn's layers on `board`, and a note on its labels for `records`."""
    directory = ps.generate(model, board.core, build_directory / "emlearn")
    source = (directory / "psd.c").read_text()
    if LAYER_CALL not in source:
        sys.exit(f"psd.c does not contain {LAYER_CALL.strip()!r}, which the peer replaces")
    (directory / "psd.c").write_text(source.replace(LAYER_CALL, PEER_CALL))
    (build_directory / "layers.c").write_text(jinja2.Template(SOURCE_TEMPLATE).render(layers=model.layers))
    arguments = ["-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", f"-I{emlearn.includedir}", "layers.c", "-lm"]
    # `verify` also reports the maximum over these inputs.
    inputs = np.concatenate([records, ps.worst_cases(model), ps.random_records(model, 2000)])
    run_result = QemuRunner(board, OutputDirectory.open(directory), build_directory, arguments)(inputs)
    agreement = np.mean(run_result.results["label"][: len(records)] == model.reference(records)["label"])
    if agreement < MIN_AGREEMENT:
        sys.exit(f"the cost is invalid: emlearn agrees on {agreement:.2%}; the minimum is {MIN_AGREEMENT:.1%}")
    return run_result.cost, f"same label for {agreement:.2%} of the pulses"
