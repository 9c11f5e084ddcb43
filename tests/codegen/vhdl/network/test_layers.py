"""The VHDL dense layers against the reference."""

from itertools import cycle

import numpy as np
import pytest

from pulsesmith.codegen.vhdl.block import Budget
from pulsesmith.codegen.vhdl.network import layers
from pulsesmith.codegen.vhdl.registry import create_feature_emitter
from pulsesmith.model import Model, Range
from pulsesmith.testing.vectors import random_records, worst_cases
from tests.support.models import (
    MLP_SHAPES,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools
from tests.support.vhdl_blocks import BlockBench, Port, pack_lanes


def modify_layer(model, index, **changes):
    document = model.model_dump(exclude_defaults=True)
    document["layers"][index].update(changes)
    return Model.model_validate(document)


def scale_biases(model, scale):
    return modify_layer(model, 0, biases=[bias * scale // 2**16 for bias in model.layers[0].biases])


def prune_window_ends(model, first, stop):
    weights = model.layers[0].matrix.astype(int)
    weights[:, :first] = weights[:, stop:] = 0
    return modify_layer(model, 0, weights=weights.tolist())


def make_small_mlp(**options):
    return make_mlp_model(**{"points": 12, "hidden": (5, 4)} | options)


def list_beats(model):
    if model.conditioning.divides:
        return create_feature_emitter(model).list_beats()
    return [[feature] for feature in range(len(model.compute_layer_ranges()[0]))]


def build_block(model, beats, budget):
    is_trigger = create_feature_emitter(model).is_latency_critical and budget.interval <= model.input.record_length
    return layers.build_block(model, "psd", beats, budget, is_trigger)


class NetworkTest:
    """A network and its inputs: records back to back, with gaps, delayed until the next one, and cut off by resets."""

    def __init__(self, model, budget, directory, beats=None, record_count=24):
        self.beats, self.rng = beats or list_beats(model), np.random.default_rng(0)
        self.block = build_block(model, self.beats, budget)
        ranges, divisor_ports = model.compute_layer_ranges(), ["divisor"] * model.conditioning.divides
        self.bits, out_bits = (Range.union(ranges[index]).signed_bits for index in (0, -1))
        inputs = [Port("in_features", "std_logic_vector", self.bits * len(self.beats[0]))]
        outputs = [Port("out_values", "std_logic_vector", out_bits * len(ranges[-1]))]
        inputs += [Port("in_divisor", "unsigned", 16) for _ in divisor_ports]
        outputs += [Port("out_divisor", "unsigned", 16) for _ in divisor_ports]
        self.bench = BlockBench("psd_network", inputs, outputs, directory)

        records = np.concatenate(
            [self.rng.permutation(worst_cases(model))[: record_count // 3], random_records(model, record_count // 3)]
        )
        pulse = model.conditioning(model.input.validate_records(records))
        # No record drives a sum as far as the limits of the feature ranges do.
        lows, highs = np.transpose(ranges[0])
        signs = np.resize(
            np.stack([model.layers[0].matrix, -model.layers[0].matrix], 1), (record_count // 3, len(lows))
        )
        features = np.concatenate([model.features(pulse), np.where(signs > 0, highs, lows)])
        divisor = np.concatenate([pulse.divisor, np.resize(model.conditioning.divisor_range[::-1], record_count // 3)])
        logits = features
        for layer in model.layers:
            logits = layer(logits, divisor)

        self.clocks, self.last_beat_clocks, self.expected = [{"reset": 1}], [], []
        timings = cycle(
            [
                "no gaps",
                "no gaps",
                "early gap",
                "no gaps",
                "no gaps",
                "gaps",
                "early gap",
                "no gaps",
                "reset",
                "no gaps",
                "late gap",
            ]
        )
        for index, timing in zip(self.rng.permutation(len(features)), timings, strict=False):
            if timing == "reset":
                self.interrupt_record(features[index - 1])
            self.send_record(features[index], int(divisor[index]), timing)
            self.expected.append((pack_lanes(logits[index], out_bits), *(int(divisor[index]) for _ in divisor_ports)))
        self.wait_clocks(self.block.latency + 8)

    def generate_noise(self):
        lanes = self.rng.integers(0, 2**self.bits, len(self.beats[0]))
        return {"in_features": pack_lanes(lanes, self.bits), "in_divisor": int(self.rng.integers(2**16))}

    def wait_clocks(self, clock_count):
        self.clocks += [self.generate_noise()] * clock_count

    def build_beat(self, features, beat):
        lanes = [self.rng.integers(2**self.bits) if lane is None else features[lane] for lane in beat]
        return self.generate_noise() | {"in_valid": 1, "in_features": pack_lanes(lanes, self.bits)}

    def send_record(self, features, divisor, timing):
        start, beat_count = len(self.clocks), len(self.beats)
        gaps = {
            "gaps": self.rng.integers(0, 3, beat_count),
            "early gap": [self.block.interval + 3] + [0] * beat_count,
            "late gap": [0] * (beat_count - 2) + [self.block.interval + 3] * 2,
        }.get(timing, [0] * beat_count)
        for index, beat in enumerate(self.beats):
            self.wait_clocks(gaps[index - 1] if index else 0)
            self.clocks.append(self.build_beat(features, beat) | ({} if index else {"in_divisor": divisor}))
        self.last_beat_clocks.append(len(self.clocks) - 1)
        self.wait_clocks(start + self.block.interval - len(self.clocks))

    def interrupt_record(self, features):
        self.wait_clocks(self.block.latency)
        for beats in (self.beats[: len(self.beats) // 2], self.beats):
            self.clocks += [self.build_beat(features, beat) | {"in_divisor": 1} for beat in beats]
            self.wait_clocks(min(self.block.latency - 1, 3))
            self.clocks.append({"reset": 1})

    def check_outputs(self, outputs):
        assert [row[1:] for row in outputs] == self.expected
        delays = [row[0] - last_clock for row, last_clock in zip(outputs, self.last_beat_clocks, strict=True)]
        assert 1 <= min(delays) <= max(delays) <= self.block.latency <= 1.1 * max(delays) + 1
        return delays


CASES = {
    "mlp": (make_mlp_model, Budget(64, 16)),
    "mlp-shared": (make_mlp_model, Budget(400, 80)),
    "mlp-dsp-limited": (lambda: make_mlp_model(**MLP_SHAPES["wide"]), Budget(30, 5)),
    "no-dsp": (lambda: make_mlp_model(**MLP_SHAPES["imported"]), Budget(12, 0)),
    "wide-no-dsp": (
        lambda: make_spectrum_model(size=32, bin_count=5, hidden=(3,), classes=tuple("abc")),
        Budget(32, 0),
    ),
    "normalised": (lambda: make_mlp_model(**MLP_SHAPES["normalised"]), Budget(21, 80)),
    "odd-limits": (
        lambda: modify_layer(
            modify_layer(make_small_mlp(rounding_mode="even"), 0, limits=(-3, 100)), 2, limits=(-77, 63), shift=2
        ),
        Budget(12, 80),
    ),
    "ends-pruned": (lambda: prune_window_ends(make_mlp_model(points=40), 5, 20), Budget(40, 16)),
    "tail-pruned": (lambda: prune_window_ends(make_small_mlp(), 0, 9), Budget(100, 3)),
    "one-weight": (lambda: prune_window_ends(make_small_mlp(), 0, 1), Budget(12, 4)),
    "no-weights": (lambda: prune_window_ends(make_small_mlp(), 0, 0), Budget(99, 4)),
    "gates": (make_gates_model, Budget(150, 80)),
    "gates-three": (lambda: make_gates_model(classes=tuple("abc")), Budget(30, 80)),
    "linear": (lambda: make_spectrum_model(size=64), Budget(64, 8)),
    "linear-no-bias": (lambda: scale_biases(make_spectrum_model(size=64), 0), Budget(64, 8)),
    "large-bias": (lambda: scale_biases(make_spectrum_model(size=32, classes=tuple("abc")), 2**21), Budget(32, 8)),
    "largest-bias": (lambda: scale_biases(make_spectrum_model(size=32, hidden=(6,)), 2**31 - 1), Budget(128, 80)),
    "nonlinear": (lambda: modify_layer(make_spectrum_model(size=64, hidden=(40,)), 0, shift=8), Budget(74, 80)),
    "nonlinear-shared": (lambda: make_spectrum_model(size=32, hidden=(7, 9), classes=tuple("abcde")), Budget(150, 80)),
}


@pytest.mark.parametrize("case", CASES)
def test_network_matches_reference_at_stated_interval_and_latency(case, tmp_path):
    require_tools("ghdl")
    make_model, budget = CASES[case]
    network_test = NetworkTest(make_model(), budget, tmp_path)
    network_test.check_outputs(network_test.bench.simulate(network_test.block, network_test.clocks))
    assert network_test.block.dsp <= budget.dsp
    assert network_test.block.interval <= budget.interval


@pytest.mark.parametrize("beats", [[[3, None, 0], [None, None, None], [2, 1, 4]], [[4, 3, 2, 1, 0]]])
@pytest.mark.parametrize("dsp", [0, 3, 80])
def test_features_may_arrive_in_any_lane(beats, dsp, tmp_path):
    require_tools("ghdl")
    network_test = NetworkTest(
        make_spectrum_model(size=32, bin_count=5, hidden=(3,)), Budget(32 if dsp < 80 else 4, dsp), tmp_path, beats
    )
    network_test.check_outputs(network_test.bench.simulate(network_test.block, network_test.clocks))


def test_implementations_follow_budget():
    def build_network(model, interval, dsp):
        return build_block(model, list_beats(model), Budget(interval, dsp))

    mlp, linear = build_network(make_mlp_model(), 64, 80), build_network(make_spectrum_model(), 256, 80)
    assert (mlp.dsp, mlp.interval) == (16, 64)
    assert mlp.latency <= 10
    assert mlp.lut < 2100
    assert linear.dsp == 2
    assert linear.latency <= 8
    assert build_network(make_gates_model(), 150, 80).dsp <= 3
    # 65 beats of two lanes and a bias for each of 128 units. The last layer's operands are too wide for one slice.
    nonlinear = make_spectrum_model(hidden=(128,))
    assert build_network(nonlinear, 131 * 8, 80).dsp <= 16 + 2
    dsp_limited_block = build_network(nonlinear, 256, 10)
    assert dsp_limited_block.dsp <= 10
    assert 131 * 128 / 8 <= dsp_limited_block.interval < 131 * 128 / 6
    assert dsp_limited_block.lut < 1000


@pytest.mark.slow
def test_netlist_matches_reference_and_estimates(tmp_path):
    require_tools("ghdl", "yosys", "iverilog")
    network_test = NetworkTest(
        make_gates_model(widths=(3, 30, 9), hidden=(4,)), Budget(60, 80), tmp_path, record_count=9
    )
    cost, outputs = network_test.bench.simulate_netlist(network_test.block, network_test.clocks)
    network_test.check_outputs(outputs)
    assert cost.dsp == network_test.block.dsp > 0
    assert network_test.block.lut == pytest.approx(cost.lut, rel=0.3)
