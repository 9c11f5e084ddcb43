"""The C emitters of the `gates` features."""

from typing import cast, override

from pulsesmith.codegen.c.emitter import VECTOR_LANE_COUNT, FeatureEmitter, SimdFeatureEmitter
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.c.kernel import Primitives
from pulsesmith.codegen.c.simd import SCAN_STACK_VECTORS
from pulsesmith.model import Gates


class SimdGatesEmitter(SimdFeatureEmitter):
    """The gate fractions of a group of pulses."""

    template = "c/simd/gates.c.j2"

    def split_gates(self, max_length: int) -> list[tuple[int, int]]:
        """Return the stop index and the gate of consecutive intervals that have at most `max_length` samples."""
        return [
            (min(interval_start + max_length, stop), gate)
            for gate, (start, stop) in enumerate(cast(Gates, self.model.features).spans)
            for interval_start in range(start, stop, max_length)
        ]

    @override
    def count_prefetch_calls(self) -> int:
        return len(cast(Gates, self.model.features).widths)

    @override
    def count_stack_vectors(self) -> int:
        return SCAN_STACK_VECTORS + 3 * len(cast(Gates, self.model.features).widths)


class GatesEmitter(FeatureEmitter[Gates]):
    """The gate fractions of one pulse."""

    template = "c/stages/gates.c.j2"
    simd_emitter = SimdGatesEmitter
    reads_raw_window = True

    @property
    @override
    def description(self) -> str:
        energy_suffix = ", and the logarithm of the charge" if self.stage.energy else ""
        return f"the fraction of the pulse in each of {len(self.stage.widths)} gates{energy_suffix}"

    @property
    @override
    def primitives(self) -> Primitives:
        return Primitives(needs_fractions=True, needs_logarithm=bool(self.stage.energy))

    @property
    def has_wide_sums(self) -> bool:
        """Whether a gate's sum, with the baseline's fraction bits, needs 64 bits."""
        conditioning = self.model.conditioning
        baseline_length = conditioning.baseline.length if conditioning.baseline else 1
        return conditioning.compute_charge_range(self.model.input.adc).high * baseline_length >= 2**30

    @property
    def is_vectorized(self) -> bool:
        """Whether the kernel's vectors scale four gates at a time."""
        return self.kernel.has_vectors and not self.has_wide_sums and len(self.stage.widths) >= VECTOR_LANE_COUNT

    @property
    def padded_gate_count(self) -> int:
        """The length of the array of gate sums."""
        return round_up(len(self.stage.widths), VECTOR_LANE_COUNT if self.is_vectorized else 1)

    @property
    @override
    def min_buffer_length(self) -> int:
        return self.padded_gate_count
