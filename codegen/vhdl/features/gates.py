"""The VHDL emitter of the `gates` features."""

from itertools import zip_longest
from math import ceil
from typing import NamedTuple, override

from pulsesmith.codegen.vhdl.block import Beats, Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.codegen.vhdl.memory import compute_depth_bits, estimate_fifo_luts
from pulsesmith.model import Gates

# The divider computes two bits of the gain per clock.
_DIVIDER_CLOCKS = 8
# The latency from the window's last beat to the first features, without the two scans.
_PIPELINE_CLOCKS = 16
_MULTIPLIER_BITS = 18


class _GateLane(NamedTuple):
    """A lane of the window, with the indices and the shifts of the gates whose last sample is in it."""

    lane: int
    gates: list[int]
    shifts: list[int]


class GatesEmitter(FeatureEmitter[Gates]):
    """Outputs the charge fractions of each lane's gates in order. The energy follows those of the lane with fewest."""

    uses_exact_samples = True
    accepts_multiple_samples = True

    @override
    def build_block(self, layout: ClassifierLayout, name: str) -> Block:
        sum_bits, gate_lanes, beat_count = layout.sum_bits, self._list_gate_lanes(), len(self.list_beats())
        interval = max(_DIVIDER_CLOCKS, beat_count)
        latency = 2 * layout.scan_clocks + _PIPELINE_CLOCKS + beat_count - 1
        # The sums wait for their gain while the sums of later records arrive.
        record_count = 1 + ceil(latency / max(interval, layout.min_interval))
        depth_bits = [compute_depth_bits(record_count * len(gate_lane.gates)) for gate_lane in gate_lanes]
        lane_bits = {
            lane: (max(self.stage.widths[gate] for gate in gates) * layout.exact_range.high).bit_length() + 1
            for lane, gates, _ in gate_lanes
        }
        units = layout.render_units(
            name,
            "common/normaliser",
            *(f"classifier/{unit}" for unit in ("gates_pkg", "gate_sums", "gate_gain", "gate_fractions", "gates")),
            gate_ends=[stop - 1 for _, stop in self.stage.spans],
            gate_lanes=gate_lanes,
            energy_lane=self._find_energy_lane(),
            lane_sum_bits=[lane_bits.get(lane, 1) for lane in range(layout.sample_lane_count)],
            feature_beat_count=beat_count,
            sum_depth_bits=depth_bits,
        )
        luts = 200 + 50 * bool(self.stage.energy) + layout.sample_lane_count * sum_bits * (1 + layout.scan_clocks)
        luts += sum(70 + 4 * sum_bits + estimate_fifo_luts(sum_bits, bits) for bits in depth_bits)
        return Block(units, interval, latency, len(gate_lanes) * (1 + (sum_bits > _MULTIPLIER_BITS)), luts)

    @override
    def list_beats(self) -> Beats:
        energy_lane, energy_indices = self._find_energy_lane(), [len(self.stage.widths)] * bool(self.stage.energy)
        columns = [
            gate_lane.gates + energy_indices * (gate_lane == energy_lane) for gate_lane in self._list_gate_lanes()
        ]
        return [list(beat) for beat in zip_longest(*columns)]

    @property
    @override
    def port_map(self) -> dict[str, str]:
        logarithm_port = {"in_logarithm": "logarithm"} if self.needs_logarithm else {}
        if self.needs_logarithm and self.is_loadable:
            logarithm_port |= {"energy_valid": "logarithm_valid", "bank": "bank"}
        return {"in_beat": "beat", **logarithm_port, "out_valid": "features_valid", "out_features": "features"}

    @property
    @override
    def needs_logarithm(self) -> bool:
        return bool(self.stage.energy)

    def _list_gate_lanes(self) -> list[_GateLane]:
        end_lanes = [(stop - 1) % self.sample_lane_count for _, stop in self.stage.spans]
        gate_lanes = []
        for lane in sorted(set(end_lanes)):
            gates = [gate for gate, end_lane in enumerate(end_lanes) if end_lane == lane]
            gate_lanes.append(_GateLane(lane, gates, [self.stage.shifts[gate] for gate in gates]))
        return gate_lanes

    def _find_energy_lane(self) -> _GateLane:
        return min(self._list_gate_lanes(), key=lambda gate_lane: len(gate_lane.gates))
