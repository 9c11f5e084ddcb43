"""The HLS emitter of the `gates` features."""

from collections.abc import Mapping
from typing import override

from pulsesmith.codegen.hls.feature_emitter import FeatureEmitter, Primitive
from pulsesmith.codegen.hls.timing import DIVIDER_CYCLES, PROCESS_CYCLES, divide_ceiling
from pulsesmith.model import Gates, Range
from pulsesmith.model.stages.gates import FRACTION_BITS

_MANTISSA_BITS = 30


class GatesEmitter(FeatureEmitter[Gates]):
    """Three processes, which sum the gates, compute the reciprocal of their total, and normalize each sum."""

    template = "hls/stages/gates.cpp.j2"
    has_tables = True
    fraction_bits = FRACTION_BITS
    mantissa_bits = _MANTISSA_BITS

    @property
    @override
    def needs_charge(self) -> bool:
        return bool(self.stage.energy)

    @property
    @override
    def primitives(self) -> set[Primitive]:
        primitives: set[Primitive] = {"compute_magnitude", "clamp", "count_leading_zeros"}
        return primitives | {"compute_log_charge"} if self.stage.energy else primitives

    @override
    def compute_type_ranges(self, conditioning_ranges: Mapping[str, Range]) -> dict[str, Range]:
        return {
            "gate_sum": Range(*(max(self.stage.widths) * limit for limit in conditioning_ranges["pulse_fixed"])),
            "gate_total": Range(0, conditioning_ranges["charge_fixed"].high),
        }

    def compute_normalized_bits(self, total_range: Range) -> int:
        """Return the width to which a total within `total_range` is shifted left."""
        return max(total_range.high.bit_length(), _MANTISSA_BITS)

    def compute_sum_fifo_depth(self, core_interval: int) -> int:
        """Return how many gate sums can wait for their scale, if a record arrives every `core_interval` cycles."""
        feature_count = len(self.output_order)
        wait_cycles = self.model.width + feature_count + DIVIDER_CYCLES + 2 * PROCESS_CYCLES
        return feature_count * divide_ceiling(wait_cycles, core_interval)
