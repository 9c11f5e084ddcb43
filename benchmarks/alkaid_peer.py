"""Synthesize a model's dense layers with alkaid: the same weights and widths, through the same Yosys flow.

alkaid's network accepts a complete record in every clock, which one ADC never needs. Its size excludes the registers
that would deserialize the samples, and everything else that a core has around the network.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.trace import FVArray, trace

from pulsesmith.model import Model, Range, Records, load
from pulsesmith.targets import Cost
from pulsesmith.targets.zynq.vhdl import yosys
from pulsesmith.testing.vectors import random_records, worst_cases
from tests.support.vhdl_blocks import BlockBench, Port, pack_lanes

# With its input register, the network then takes 10 clocks.
STAGE_COUNT = 9

# alkaid's module has no valid signal. The bench supplies one, which takes no logic.
_TOP_MODULE = """
module top (input clk, reset, in_valid, input [{inputs}:0] features, output out_valid, output [{outputs}:0] logits);
  assign out_valid = in_valid;
  peer_wrapper network (.clk(clk), .model_inp(features), .model_out(logits));
endmodule
"""


class PeerResult(NamedTuple):
    """The size of alkaid's network, and the result of simulating its netlist."""

    cost: Cost
    latency_clocks: int
    record_count: int
    mismatch_count: int
    """The number of records whose logits differ from the reference's."""
    is_ternary: bool
    """Whether its adders have three inputs."""

    def __str__(self) -> str:
        return (
            f"alkaid, {'three' if self.is_ternary else 'two'}-input adders: "
            f"{self.cost.lut:,} LUT, {self.cost.ff:,} FF, {self.cost.dsp} DSP, {self.latency_clocks} clocks; "
            f"{self.mismatch_count} mismatches in {self.record_count} records"
        )


def measure_peer(model: Model, records: Records) -> PeerResult:
    """Synthesize `model` with both of alkaid's adder types, and simulate `records` in the smaller netlist.

    Raises:
        ValueError: The model has a divisor, or a saturation limit that is not a power of two minus 1.
    """
    logic = _trace_network(model)
    features, *_, logits = model.compute_activations(model.conditioning(model.input.validate_records(records)))
    # The wrapper gives all lanes of a port the same sign, integer and fraction bits.
    in_format, out_format = logic.inp_kifs.max(axis=1), logic.out_kifs.max(axis=1)
    in_bits, out_bits = int(in_format.sum()), int(out_format.sum())
    inputs, outputs = Port("features", "", in_bits * features.shape[1]), Port("logits", "", out_bits * logits.shape[1])
    with tempfile.TemporaryDirectory() as temporary_directory:
        candidates = []
        for is_ternary in (True, False):
            directory = Path(temporary_directory, f"ternary-{is_ternary}")
            rtl = RTLModel(logic, directory, prj_name="peer", n_stages=STAGE_COUNT, ternary_fuse=is_ternary)
            rtl.write()
            design = "".join(file.read_text() for file in sorted(directory.glob("src/**/*.v")))
            cost = yosys.count_resources(
                design + _TOP_MODULE.format(inputs=inputs.bits - 1, outputs=outputs.bits - 1), "top", directory
            )
            candidates.append((cost, int(rtl.latency) + 1, is_ternary, directory))
        cost, delay, is_ternary, directory = min(candidates, key=lambda candidate: candidate[0].lut or 0)
        rows = [pack_lanes(row * 2.0 ** in_format[2], in_bits) for row in features] + [0] * delay
        clocks = [{"features": row, "in_valid": int(clock >= delay)} for clock, row in enumerate(rows)]
        actual = BlockBench("top", [inputs], [outputs], directory).simulate_existing_netlist(clocks)
    expected = [pack_lanes(row * 2.0 ** out_format[2], out_bits) for row in logits]
    mismatch_count = sum(
        actual_word != expected_word for (_, actual_word), expected_word in zip(actual, expected, strict=True)
    )
    return PeerResult(cost, delay, len(records), mismatch_count, is_ternary)


def _trace_network(model: Model) -> Any:
    if model.conditioning.divides:
        raise ValueError(f"model {model.hash} has a divisor; alkaid supports only models without one")
    ranges = model.compute_layer_ranges()
    lows, highs = np.array(ranges[0], dtype=float).T
    inputs = values = FVArray.from_lhs(lows, highs, np.ones(len(lows)))
    for layer, outputs in zip(model.layers, ranges[1:], strict=True):
        values = (values @ layer.matrix.T + np.array(layer.biases, dtype=float)) * 2.0**-layer.shift
        output_range = Range.union(outputs)
        is_signed, bits = output_range.low < 0, output_range.signed_bits - 1
        if layer.limits and layer.limits[1] & (layer.limits[1] + 1):
            raise ValueError(f"a layer's upper limit is {layer.limits[1]}; alkaid needs a power of two minus 1")
        overflow = "SAT" if layer.limits or layer.activation == "relu" else "WRAP"
        values = values.quantize(is_signed, bits, 0, overflow, "RND" if layer.rounding_mode == "up" else "RND_CONV")
    return trace(inputs, values, keep_dead_inputs=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.json")
    model = load(parser.parse_args().model)
    result = measure_peer(model, np.concatenate([worst_cases(model)[-8:], random_records(model, 16)]))
    print(result)
    raise SystemExit(result.mismatch_count > 0)


if __name__ == "__main__":
    main()
