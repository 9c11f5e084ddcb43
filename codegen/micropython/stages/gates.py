"""The viper emitter of the `gates` features."""

from typing import NamedTuple, override

import numpy as np

from pulsesmith.codegen.micropython.stage_emitters import FeatureEmitter
from pulsesmith.codegen.micropython.tables import Table
from pulsesmith.model import Gates

# A Thumb load reaches this number of samples with an immediate offset.
_MAX_INDEXED_SAMPLES = 31


class GateRead(NamedTuple):
    """How the samples of one gate are addressed."""

    width: int
    skip_count: int
    """The number of samples by which the pointer advances before the gate."""
    start_index: int | None
    """The gate's index relative to the pointer, or None if the pointer moves through the gate."""


class GatesEmitter(FeatureEmitter[Gates]):
    """Unrolled code for each gate, or table-driven loops if the sums need two words."""

    template = "micropython/stages/gates.py.j2"

    @property
    def has_wide_sums(self) -> bool:
        """Whether a sum with the baseline's fraction bits can reach 2^30. Unrolled code for that would be too large."""
        conditioning = self.model.conditioning
        baseline_length = conditioning.baseline.length if conditioning.baseline else 1
        return conditioning.compute_charge_range(self.model.input.adc).high * baseline_length >= 2**30

    @property
    def gate_reads(self) -> list[GateRead]:
        """The addressing of each gate. Adjacent short gates of unsigned samples share one pointer position."""
        reads, index = [], 0
        for width in self.stage.widths:
            is_indexed = width <= _MAX_INDEXED_SAMPLES and not self.model.input.adc.signed
            skip_count = 0 if is_indexed and index + width <= _MAX_INDEXED_SAMPLES else index
            reads.append(GateRead(width, skip_count, index - skip_count if is_indexed else None))
            index = index - skip_count + width if is_indexed else 0
        return reads

    @property
    @override
    def workspace_arrays(self) -> dict[str, int]:
        return {"FEATURES": 2 * len(self.stage.widths)}

    @property
    @override
    def needs_log_charge(self) -> bool:
        return bool(self.stage.energy)

    @property
    @override
    def table_argument(self) -> str | None:
        return "GATES" if self.has_wide_sums else None

    @override
    def build_tables(self) -> dict[str, Table]:
        if not self.has_wide_sums:
            return {}
        rows = np.transpose([self.stage.shifts, self.stage.widths])
        return {"GATES": Table.from_values("The shift and the width of each gate.", "H", rows)}
